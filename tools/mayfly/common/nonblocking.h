/* Writes to somebody else's descriptor without blocking. Setting O_NONBLOCK on it would change it
 * for every process that shares it, such as the user's shell. */
#pragma once

#include <sys/types.h>

enum nonblocking_kind {
    NONBLOCKING_UNKNOWN,
    NONBLOCKING_FILE,
    NONBLOCKING_SOCKET,
    NONBLOCKING_REOPENED, /* a pipe or terminal, opened again as `own_fd` with flags of our own */
    NONBLOCKING_SHARED, /* one that cannot be opened again: written only as far as poll promises */
};

/* Starts as `{.fd = borrowed}`. */
struct nonblocking_writer {
    int fd;
    enum nonblocking_kind kind;
    int own_fd;
};

/* Returns how much was taken, which may be 0, or a negative errno. SIGPIPE must be ignored. */
ssize_t nonblocking_write(struct nonblocking_writer *writer, const void *data, size_t size);

/* Leaves the borrowed descriptor open. */
void nonblocking_close(struct nonblocking_writer *writer);
