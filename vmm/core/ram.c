#include "vmm/core/ram.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "vmm/arch/arch.h"
#include "vmm/base/cleanup.h"
#include "vmm/common/file.h"

#define PAGE ((uint64_t)MEMORY_PAGE_SIZE)
#define HUGE_PAGE (2 * MIB)
#define MIN_GAP_PAGES 64

/* Linux hands out untouched memory from low addresses up, so a small job stays within this. */
#define SMALL_PAGE_MARGIN (4 * MIB)

static int map_zeros(struct ram *ram, uint64_t size, int advice, struct error *error)
{
    uint8_t *mapping = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return fail_errno(error, "cannot map %s for the guest", format_size(size).text);
    madvise(mapping, size + HUGE_PAGE, advice);

    /* KVM can use a huge page only where the host's and the guest's addresses agree on it. */
    *ram = (struct ram){.mapping = mapping,
                        .host = mapping + (-(uintptr_t)mapping & (HUGE_PAGE - 1)),
                        .size = size};
    uint64_t low = MIN(size, LAYOUT_HOLE_START);
    struct memory *memory = &ram->memory;
    memory->regions[memory->region_count++] = (struct memory_region){0, low, ram->host};
    if (size > low)
        memory->regions[memory->region_count++] =
            (struct memory_region){LAYOUT_HOLE_END, size - low, ram->host + low};
    return 0;
}

int ram_create(struct ram *ram, uint64_t size, struct error *error)
{
    return map_zeros(ram, size, MADV_HUGEPAGE, error);
}

int ram_restore(struct ram *ram, uint64_t size, int fd, const struct ram_extents *extents,
                struct error *error)
{
    /* A clone touches few pages, and far apart: each would cost it 2 MiB to clear and to hold. */
    TRY(map_zeros(ram, size, MADV_NOHUGEPAGE, error));
    for (uint32_t i = 0; i < extents->count; i++) {
        const struct ram_extent *extent = &extents->each[i];
        if (mmap(ram->host + extent->start, extent->size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
                 (off_t)extent->file_offset) == MAP_FAILED)
            return fail_errno(error, "cannot map the snapshot");
    }
    ram->restored = *extents;
    return 0;
}

void ram_prefer_huge_pages(const struct ram *ram, uint64_t start, uint64_t end)
{
    start = roundup(start + SMALL_PAGE_MARGIN, HUGE_PAGE);
    end -= end % HUGE_PAGE;
    if (start < end)
        madvise(ram->host + start, end - start, MADV_HUGEPAGE);
}

void ram_destroy(struct ram *ram)
{
    if (ram->mapping)
        munmap(ram->mapping, ram->size + HUGE_PAGE);
    *ram = (struct ram){0};
}

static bool host_has_swapped(void)
{
    struct sysinfo info;
    return sysinfo(&info) < 0 || info.freeswap != info.totalswap;
}

/* Sets used[N] to whether page N holds anything. Reading a page that was never touched costs a
 * fault, so ask which are resident. That says nothing of those in a file, or out in swap. */
static void find_used_pages(const struct ram *ram, uint8_t *used)
{
    static const uint8_t zeros[PAGE];
    uint64_t pages = ram->size / PAGE;
    if (host_has_swapped() || mincore(ram->host, ram->size, used) < 0 || host_has_swapped())
        memset(used, 1, pages);
    for (uint32_t i = 0; i < ram->restored.count; i++)
        memset(used + ram->restored.each[i].start / PAGE, 1, ram->restored.each[i].size / PAGE);
    for (uint64_t page = 0; page < pages; page++)
        used[page] = (used[page] & 1) && memcmp(ram->host + page * PAGE, zeros, PAGE) != 0;
}

/* The first page from `page` on that has `value`, or `end`. */
static uint64_t find_page(const uint8_t *used, uint64_t page, uint64_t end, bool value)
{
    const uint8_t *found = memchr(used + page, value, end - page);
    return found ? (uint64_t)(found - used) : end;
}

/* Covers the used pages, bridging every gap of under `gap` pages. False if that takes too many. */
static bool cover(const uint8_t *used, uint64_t pages, uint64_t gap, struct ram_extents *extents)
{
    extents->count = 0;
    uint64_t end = 0;
    for (uint64_t start; (start = find_page(used, end, pages, true)) < pages;) {
        if (extents->count == 0 || start - end >= gap) {
            if (extents->count == RAM_MAX_EXTENTS)
                return false;
            extents->each[extents->count++].start = start * PAGE;
        }
        end = find_page(used, start, pages, false);
        struct ram_extent *last = &extents->each[extents->count - 1];
        last->size = end * PAGE - last->start;
    }
    return true;
}

static int write_extent(const struct ram *ram, const uint8_t *used, int fd,
                        const struct ram_extent *extent)
{
    uint64_t end = extent->start / PAGE, last = end + extent->size / PAGE;
    for (uint64_t start; (start = find_page(used, end, last, true)) < last;) {
        end = find_page(used, start, last, false);
        TRY(file_write_at(fd, ram->host + start * PAGE, (end - start) * PAGE,
                          extent->file_offset + (start * PAGE - extent->start)));
    }
    return 0;
}

int ram_save(const struct ram *ram, int fd, uint64_t *offset, struct ram_extents *extents,
             struct error *error)
{
    uint64_t pages = ram->size / PAGE;
    AUTO_FREE uint8_t *used = malloc(pages);
    if (!used)
        return fail_errno(error, "cannot list the guest's pages");
    find_used_pages(ram, used);
    for (uint64_t gap = MIN_GAP_PAGES; !cover(used, pages, gap, extents);)
        gap *= 2;
    for (uint32_t i = 0; i < extents->count; i++) {
        extents->each[i].file_offset = *offset;
        *offset += extents->each[i].size;
        if (write_extent(ram, used, fd, &extents->each[i]) < 0)
            return fail_errno(error, "cannot write the guest's memory");
    }
    return 0;
}
