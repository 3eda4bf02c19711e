/* Where the guest's RAM is in this process. Whoever maps it fills this in before any device or vCPU
 * starts, and it does not change afterwards. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MEMORY_MAX_REGIONS 2
#define MEMORY_PAGE_SIZE 4096

/* All three are multiples of MEMORY_PAGE_SIZE. Regions do not touch in the guest's addresses. */
struct memory_region {
    uint64_t guest_address;
    uint64_t size;
    uint8_t *host;
};

struct memory {
    struct memory_region regions[MEMORY_MAX_REGIONS];
    size_t region_count;
};

/* The only way from a guest address to a pointer. NULL unless all `size` bytes are in one region.
 * The guest can change the bytes at any moment: copy them before checking them. */
void *memory_at(const struct memory *memory, uint64_t guest_address, uint64_t size);
