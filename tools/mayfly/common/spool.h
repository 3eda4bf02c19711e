/* Bytes kept for later, however many: in memory while they are few, and then all in a file with no
 * name in the state folder. Failures are negative errnos. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "mayfly/common/bytes.h"
#include "mayfly/common/places.h"

/* Starts as `{.places = borrowed}`. */
struct spool {
    const struct places *places;
    size_t max_in_memory; /* 0 for 1 MiB */
    uint64_t size;
    struct bytes head; /* until there is a file */
    bool has_file;
    int fd;
};

/* After a failure, the spool is good only for reading what it held before. */
int spool_append(struct spool *spool, const void *data, size_t size);

/* Reads exactly `size` bytes, all of which must have been appended. */
int spool_read(const struct spool *spool, uint64_t offset, void *to, size_t size);

/* Leaves it empty, and ready for use again. */
void spool_clear(struct spool *spool);
