/* Whole reads and writes at a place in a file. Failures are negative errno values, left in errno
 * too. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* -ENODATA if the file ends first. */
int file_read_at(int fd, void *data, size_t size, uint64_t offset);
int file_write_at(int fd, const void *data, size_t size, uint64_t offset);

/* Fails for all but a regular file. For the set-up only: the jail does not allow fstat. */
int64_t file_size(int fd);
