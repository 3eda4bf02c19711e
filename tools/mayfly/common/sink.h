/* Where bytes go, piece by piece, so that nobody holds them whole. */
#pragma once

#include <stddef.h>

#include "mayfly/common/bytes.h"

/* `write` takes the whole piece, of any size, and returns 0 or a negative errno. */
struct sink {
    int (*write)(void *context, const void *data, size_t size);
    void *context;
};

static inline int sink_write(struct sink sink, const void *data, size_t size)
{
    return size > 0 ? sink.write(sink.context, data, size) : 0;
}

/* Bytes in a mapping take little memory meanwhile. */
int sink_write_bytes(struct sink sink, const struct bytes *bytes);

/* These borrow what they write to. */
struct sink sink_to_bytes(struct bytes *bytes);
struct sink sink_to_fd(int fd);
