#include "vmm/common/memory.h"

void *memory_at(const struct memory *memory, uint64_t guest_address, uint64_t size)
{
    for (size_t i = 0; i < memory->region_count; i++) {
        const struct memory_region *region = &memory->regions[i];
        if (guest_address < region->guest_address)
            continue;
        /* Differences only: a sum could wrap. */
        uint64_t offset = guest_address - region->guest_address;
        if (offset < region->size && size <= region->size - offset)
            return region->host + offset;
    }
    return NULL;
}
