#include "vmm/core/page_list.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "vmm/base/cleanup.h"
#include "vmm/common/file.h"
#include "vmm/common/state.h"

#define PAGE ((uint64_t)MEMORY_PAGE_SIZE)
#define VERSION 1

/* Debian 12's headers are older than this request. */
#ifndef KVM_PRE_FAULT_MEMORY
struct kvm_pre_fault_memory {
    uint64_t gpa, size, flags, padding[5];
};
#define KVM_PRE_FAULT_MEMORY _IOWR(KVMIO, 0xd5, struct kvm_pre_fault_memory)
#endif

static const uint8_t magic[8] = {'M', 'A', 'Y', 'F', 'L', 'Y', 'P', 'L'};

/* The number of runs in the list at `offset`, or -1 if there is no list. */
static int count_runs(int fd, uint64_t offset)
{
    uint8_t header[PAGE_LIST_HEADER_SIZE];
    struct state_reader reader = {.data = header, .size = sizeof header, .offset = sizeof magic};
    if (file_read_at(fd, header, sizeof header, offset) < 0 ||
        memcmp(header, magic, sizeof magic) != 0 || state_get_u32(&reader) != VERSION)
        return -1;
    uint32_t count = state_get_u32(&reader);
    return count <= PAGE_LIST_MAX_RUNS ? (int)count : -1;
}

static bool get_runs(struct page_list *list, struct state_reader *reader, uint64_t ram_pages)
{
    uint64_t end = 0, total = 0;
    for (struct page_run *run = list->runs; run < list->runs + list->count; run++) {
        run->first = state_get_u32(reader);
        run->count = state_get_u16(reader);
        run->is_written = state_get_u16(reader);
        if (run->first < end || run->count == 0)
            return false;
        end = (uint64_t)run->first + run->count;
        total += run->count;
    }
    return !reader->failed && end <= ram_pages && total <= PAGE_LIST_MAX_PAGES;
}

void page_list_read(struct page_list *list, int fd, uint64_t offset, unsigned index,
                    uint64_t memory_bytes)
{
    uint64_t runs_offset = 0;
    list->count = 0;
    for (int count, i = 0; i <= (int)index && (count = count_runs(fd, offset)) >= 0; i++) {
        list->count = (uint32_t)count;
        runs_offset = offset + PAGE_LIST_HEADER_SIZE;
        offset = runs_offset + (uint64_t)count * PAGE_LIST_RUN_SIZE;
    }
    uint8_t bytes[CONTROL_PAGE_LIST_SIZE];
    struct state_reader reader = {.data = bytes, .size = (size_t)list->count * PAGE_LIST_RUN_SIZE};
    if (file_read_at(fd, bytes, reader.size, runs_offset) < 0 ||
        !get_runs(list, &reader, memory_bytes / PAGE))
        list->count = 0;
}

int page_list_write(const struct page_list *list, int fd, struct error *error)
{
    uint8_t bytes[CONTROL_PAGE_LIST_SIZE];
    struct state_writer writer = {.data = bytes, .capacity = sizeof bytes};
    state_put_bytes(&writer, magic, sizeof magic);
    state_put_u32(&writer, VERSION);
    state_put_u32(&writer, list->count);
    for (const struct page_run *run = list->runs; run < list->runs + list->count; run++) {
        state_put_u32(&writer, run->first);
        state_put_u16(&writer, run->count);
        state_put_u16(&writer, run->is_written);
    }
    if (file_write_at(fd, bytes, writer.size, 0) < 0)
        return fail_errno(error, "cannot write the list of pages");
    return 0;
}

void page_list_size_pages(const struct page_list *list, const struct ram *ram)
{
    const struct page_run *run = list->runs;
    uint64_t start = 0;
    for (uint32_t i = 0; i <= ram->restored.count; i++) {
        const struct ram_extent *next = i < ram->restored.count
                                            ? &ram->restored.each[i]
                                            : &(struct ram_extent){ram->size, 0, 0};
        for (; run < list->runs + list->count && run->first * PAGE < next->start; run++) {
            ram_prefer_huge_pages(ram, start, run->first * PAGE);
            start = MAX(start, (run->first + (uint64_t)run->count) * PAGE);
        }
        ram_prefer_huge_pages(ram, start, next->start);
        start = next->start + next->size;
    }
}

void page_list_copy_ahead(const struct page_list *list, const struct ram *ram)
{
    for (const struct page_run *run = list->runs; run < list->runs + list->count; run++)
        if (run->is_written &&
            madvise(ram->host + run->first * PAGE, run->count * PAGE, MADV_POPULATE_WRITE) < 0)
            return;
}

/* `start` and `end` count bytes of RAM. */
static bool map_range(const struct ram *ram, const struct vm *vm, uint64_t start, uint64_t end)
{
    for (size_t i = 0; i < ram->memory.region_count; i++) {
        const struct memory_region *region = &ram->memory.regions[i];
        uint64_t base = (uint64_t)(region->host - ram->host);
        uint64_t from = MAX(start, base), to = MIN(end, base + region->size);
        struct kvm_pre_fault_memory range = {.gpa = region->guest_address + (from - base),
                                             .size = to - from};
        /* A signal may cut it short, and the guest then takes those faults itself. */
        if (from < to && ioctl(vm->vcpu_fds[0], KVM_PRE_FAULT_MEMORY, &range) < 0 && errno != EINTR)
            return false;
    }
    return true;
}

void page_list_map_ahead(const struct page_list *list, const struct ram *ram, const struct vm *vm)
{
    for (uint32_t i = 0; i < list->count;) {
        uint64_t first = list->runs[i].first, end = first;
        while (i < list->count && list->runs[i].first == end)
            end += list->runs[i++].count;
        if (!map_range(ram, vm, first * PAGE, end * PAGE))
            return;
    }
}
