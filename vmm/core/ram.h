/* The guest's RAM: one anonymous mapping, with a snapshot's extents mapped copy-on-write on top. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "vmm/base/error.h"
#include "vmm/common/memory.h"

/* Each is a mapping that every clone must make and unmake. */
#define RAM_MAX_EXTENTS 16

/* In whole pages. `start` counts bytes of RAM, so the hole below 4 GiB takes no room. */
struct ram_extent {
    uint64_t start;
    uint64_t size;
    uint64_t file_offset;
};

/* In rising order. All RAM outside them is zero. */
struct ram_extents {
    struct ram_extent each[RAM_MAX_EXTENTS];
    uint32_t count;
};

struct ram {
    void *mapping;
    uint8_t *host;
    uint64_t size;
    struct ram_extents restored;
    struct memory memory;
};

/* Zeros, for a boot. */
int ram_create(struct ram *ram, uint64_t size, struct error *error);

/* The extents must lie within `size` and within the file, which must never change afterwards. */
int ram_restore(struct ram *ram, uint64_t size, int fd, const struct ram_extents *extents,
                struct error *error);

/* For a range of restored RAM that nothing has touched, or is expected to. A guest that goes far
 * into it then takes one fault for each huge page, where the host has those. */
void ram_prefer_huge_pages(const struct ram *ram, uint64_t start, uint64_t end);

void ram_destroy(struct ram *ram);

/* Writes the pages that are not zero to `fd` from *offset on, and moves that past the last. Zero
 * pages within an extent are left as holes. Nothing may write to the RAM meanwhile. */
int ram_save(const struct ram *ram, int fd, uint64_t *offset, struct ram_extents *extents,
             struct error *error);
