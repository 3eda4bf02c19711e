/* The first content of the disk that takes a guest's writes. */
#pragma once

#include <stdint.h>

#include "vmm/base/error.h"
#include "vmm/base/units.h"

/* No disk for `bytes` of files is larger, in this release or in an earlier one's snapshot. */
static inline uint64_t scratch_disk_max_size(uint64_t bytes)
{
    return bytes + bytes / 25 + MIB;
}

/* Returns a sparse file in memory that holds an empty ext4 with room for `bytes` of files. */
int scratch_disk_make(uint64_t bytes, struct error *error);
