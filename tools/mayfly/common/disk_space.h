/* How much of a disk tenants may still take. The last twentieth of it, up to 2G, is a reserve: it
 * is for what Mayfly must write to answer, erase and keep its logs. Failures are negative errnos.
 */
#pragma once

#include <stdint.h>

struct disk_space {
    uint64_t size;
    uint64_t free;
    uint64_t reserve;
    uint64_t room; /* what is free above the reserve */
};

/* Of the file system that holds `fd`, a file or a folder. It takes one quick call. */
int disk_space_read(int fd, struct disk_space *space);

/* -ENOSPC if writing `bytes` more there would cut into the reserve. */
int disk_space_check(int fd, uint64_t bytes);
