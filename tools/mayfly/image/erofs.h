/* Writes a listing as an uncompressed erofs file system: the superblock, the inodes with their
 * extended attributes, then the data of each in whole blocks.
 *
 * Debian's mkfs.erofs reads only folders, so it would need a hostile tree unpacked on the host, and
 * it keeps 4 KiB of memory for every file. */
#pragma once

#include "mayfly/image/listing.h"

/* Failures are negative errnos. */
struct erofs {
    int fd; /* borrowed: an empty file */
    uint32_t inodes;
    uint64_t end; /* of what has been written, in bytes */
};

/* Numbers the inodes. Each must then be added once, in any order. */
void erofs_begin(struct erofs *erofs, int fd, struct node *root);

/* All of a regular file's content must follow at once, through erofs_append. */
int erofs_add(struct erofs *erofs, const struct node *node);
int erofs_append(struct erofs *erofs, const void *data, size_t size);

int erofs_finish(struct erofs *erofs);
