#include "vmm/devices/disk.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/devices/disk_pack.h"

#define WORD_BITS 64
#define HOST_BLOCK_SIZE (4 * KIB)

static int measure(int fd, uint64_t *capacity, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(error, "cannot examine the file");
    if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode))
        return fail(error, EINVAL, "it must be a regular file or a block device");
    off_t size = S_ISREG(status.st_mode) ? status.st_size : lseek(fd, 0, SEEK_END);
    if (size < 0)
        return fail_errno(error, "cannot measure the device");
    *capacity = (uint64_t)size - (uint64_t)size % DISK_SECTOR_SIZE;
    return 0;
}

static int open_raw_base(struct disk *disk, struct error *error)
{
    TRY(measure(disk->fds[DISK_FILE_BASE], &disk->capacity, error));
    if (disk->capacity > DISK_MAX_COPY_ON_WRITE_CAPACITY)
        return fail(error, EFBIG, "a copy-on-write disk holds at most %s",
                    format_size(DISK_MAX_COPY_ON_WRITE_CAPACITY).text);
    disk->base.items = malloc(sizeof *disk->base.items);
    if (!disk->base.items)
        return fail_errno(error, "cannot describe the base");
    disk->base.items[disk->base.count++] = (struct disk_extent){.size = disk->capacity};
    return 0;
}

static size_t bitmap_size(const struct disk *disk)
{
    return (disk->capacity / DISK_SECTOR_SIZE / WORD_BITS + 1) * sizeof *disk->written;
}

int disk_open(struct disk *disk, const struct disk_config *config, struct error *error)
{
    *disk = (struct disk){.mode = config->mode, .fds = {config->fd, -1}, .grants_fd = -1};
    if (config->mode != DISK_COPY_ON_WRITE)
        return measure(config->fd, &disk->capacity, error);

    struct stat overlay;
    if (fstat(config->fd, &overlay) < 0 || !S_ISREG(overlay.st_mode) || overlay.st_size != 0)
        return fail(error, EINVAL, "the file for its writes must be an empty regular file");
    disk->fds[DISK_FILE_BASE] = config->base_fd;
    if (config->needs_grants)
        disk->grants_fd = config->grants_fd;
    if (config->packed.size > 0)
        TRY(disk_unpack(config->base_fd, config->packed, &disk->capacity, &disk->base, error));
    else
        TRY(open_raw_base(disk, error));

    void *bitmap = mmap(NULL, bitmap_size(disk), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bitmap == MAP_FAILED)
        return fail_errno(error, "cannot map the table of written sectors");
    disk->written = bitmap;
    return 0;
}

void disk_close(struct disk *disk)
{
    if (disk->written)
        munmap(TAKE(disk->written), bitmap_size(disk));
    free(TAKE(disk->base.items));
}

static bool is_written(const struct disk *disk, uint64_t offset)
{
    uint64_t sector = offset / DISK_SECTOR_SIZE;
    return offset < disk->written_end &&
           disk->written[sector / WORD_BITS] >> sector % WORD_BITS & 1;
}

/* How much of the range is, like its first byte, `written` or not. */
static uint64_t measure_alike(const struct disk *disk, uint64_t offset, uint64_t size, bool written)
{
    uint64_t end = MIN(offset + size, disk->written_end);
    for (uint64_t sector = offset / DISK_SECTOR_SIZE; sector * DISK_SECTOR_SIZE < end;) {
        uint64_t word = disk->written[sector / WORD_BITS];
        uint64_t unlike = (written ? ~word : word) >> sector % WORD_BITS;
        if (unlike)
            return MIN(size,
                       (sector + (unsigned)__builtin_ctzll(unlike)) * DISK_SECTOR_SIZE - offset);
        sector += WORD_BITS - sector % WORD_BITS;
    }
    return written ? end - offset : size;
}

static struct disk_run locate_in_base(const struct extent_list *base, uint64_t offset,
                                      uint64_t size)
{
    /* Finds the first extent that ends after `offset`. */
    size_t low = 0;
    for (size_t high = base->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (base->items[middle].offset + base->items[middle].size <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == base->count)
        return (struct disk_run){DISK_FILE_NONE, 0, size};
    const struct disk_extent *extent = &base->items[low];
    if (extent->offset > offset)
        return (struct disk_run){DISK_FILE_NONE, 0, MIN(size, extent->offset - offset)};
    uint64_t within = offset - extent->offset;
    return (struct disk_run){DISK_FILE_BASE, extent->file_offset + within,
                             MIN(size, extent->size - within)};
}

struct disk_run disk_locate(const struct disk *disk, uint64_t offset, uint64_t size)
{
    if (disk->mode != DISK_COPY_ON_WRITE)
        return (struct disk_run){DISK_FILE_MAIN, offset, size};
    if (is_written(disk, offset))
        return (struct disk_run){DISK_FILE_MAIN, offset, measure_alike(disk, offset, size, true)};
    struct disk_run run = locate_in_base(&disk->base, offset, size);
    run.size = measure_alike(disk, offset, run.size, false);
    return run;
}

/* A block with two first writes in flight counts twice, which only ever costs the guest. */
bool disk_reserve(struct disk *disk, uint64_t offset, uint64_t size)
{
    if (disk->grants_fd < 0)
        return true;
    uint64_t needed = disk->taken_bytes;
    for (uint64_t at = offset - offset % HOST_BLOCK_SIZE; at < offset + size; at += HOST_BLOCK_SIZE)
        if (measure_alike(disk, at, HOST_BLOCK_SIZE, false) == HOST_BLOCK_SIZE)
            needed += HOST_BLOCK_SIZE;
    uint64_t answer;
    if (needed > disk->granted_bytes && write_all(disk->grants_fd, &needed, sizeof needed) == 0 &&
        read_exactly(disk->grants_fd, &answer, sizeof answer) == 0)
        disk->granted_bytes = MAX(disk->granted_bytes, answer);
    if (needed > disk->granted_bytes)
        return false;
    disk->taken_bytes = needed;
    return true;
}

void disk_note_written(struct disk *disk, uint64_t offset, uint64_t size)
{
    if (disk->mode != DISK_COPY_ON_WRITE)
        return;
    uint64_t end = offset + size;
    for (uint64_t sector = offset / DISK_SECTOR_SIZE; sector < end / DISK_SECTOR_SIZE; sector++)
        disk->written[sector / WORD_BITS] |= 1ULL << sector % WORD_BITS;
    disk->written_end = MAX(disk->written_end, end);
}
