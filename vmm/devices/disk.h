/* Where each byte of a disk is kept. This does no I/O for the guest: it says where to do it.
 *
 * A copy-on-write disk keeps a written sector in its overlay, at the sector's own offset, so the
 * overlay never outgrows the capacity. One bit for each sector says which those are, so no write
 * has to read the base first.
 *
 * A disk with a socket for grants asks on it before its overlay takes more of the host's blocks. It
 * sends the total bytes that it needs as a uint64_t, and waits for the total that it may have. A
 * smaller answer, or the end of the stream, is a refusal. */
#pragma once

#include "vmm/base/units.h"
#include "vmm/devices/devices.h"

#define DISK_SECTOR_SIZE 512
#define DISK_MAX_COPY_ON_WRITE_CAPACITY (4096 * GIB)

enum disk_file {
    DISK_FILE_MAIN, /* the disk itself, or the overlay */
    DISK_FILE_BASE,
    DISK_FILE_COUNT,
    DISK_FILE_NONE = DISK_FILE_COUNT, /* zeros that are kept nowhere */
};

struct disk_extent {
    uint64_t offset;
    uint64_t file_offset;
    uint64_t size;
};

/* Sorted and apart. What lies between them is zero. */
struct extent_list {
    struct disk_extent *items;
    size_t count;
};

struct disk {
    enum disk_mode mode;
    uint64_t capacity;
    int fds[DISK_FILE_COUNT];
    struct extent_list base;
    uint64_t *written;    /* a bit for each sector, in pages that cost nothing until touched */
    uint64_t written_end; /* nothing from this offset on was written */
    int grants_fd;        /* or -1 */
    uint64_t taken_bytes, granted_bytes;
};

/* Bytes that follow each other both on the disk and in one file. */
struct disk_run {
    enum disk_file file;
    uint64_t file_offset;
    uint64_t size;
};

/* Closing is harmless after a failure, or on a disk that is all zero. */
int disk_open(struct disk *disk, const struct disk_config *config, struct error *error);
void disk_close(struct disk *disk);

/* Where to read the start of a range that is not empty and lies within the capacity. A write always
 * goes to DISK_FILE_MAIN, at its own offset. */
struct disk_run disk_locate(const struct disk *disk, uint64_t offset, uint64_t size);

/* Call before a write. False if the host's blocks for it are not granted. */
bool disk_reserve(struct disk *disk, uint64_t offset, uint64_t size);

/* Call once whole sectors have been written. */
void disk_note_written(struct disk *disk, uint64_t offset, uint64_t size);
