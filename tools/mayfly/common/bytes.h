/* A growing run of bytes. All zeros is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A file that is mapped for reading. */
struct mapping {
    char *start;
    size_t size;
};

/* Once anything has been appended, `data` has a NUL after its `size` bytes. */
struct bytes {
    char *data;
    size_t size;
    size_t capacity;
    const struct mapping *mapping; /* if `data` is borrowed from one; then it cannot be changed */
};

int bytes_append(struct bytes *bytes, const void *data, size_t size);
int bytes_append_text(struct bytes *bytes, const char *text);
int bytes_append_format(struct bytes *bytes, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

bool bytes_start_with(const struct bytes *bytes, const char *prefix);

/* Removes the first `size` bytes, which it must have. */
void bytes_drop(struct bytes *bytes, size_t size);

/* Appends all of `from` to `to`, and leaves it empty. */
int bytes_move(struct bytes *from, struct bytes *to);

/* Appends all that is left in `fd`. -EFBIG if that would pass `limit`. */
int bytes_read(struct bytes *bytes, int fd, size_t limit);

/* Gives back the memory that reading from their mapping has taken, if they have one. They can still
 * be read. Whoever reads much of them calls this as it goes. */
void bytes_evict(const struct bytes *bytes);

void bytes_free(struct bytes *bytes);
