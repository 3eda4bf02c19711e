#include "mayfly/common/sink.h"

#include <stdint.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

#define PIECE_BYTES (128 << 10)

int sink_write_bytes(struct sink sink, const struct bytes *bytes)
{
    for (size_t at = 0; at < bytes->size; at += PIECE_BYTES) {
        TRY(sink_write(sink, bytes->data + at, MIN(bytes->size - at, PIECE_BYTES)));
        bytes_evict(bytes);
    }
    return 0;
}

static int write_bytes(void *bytes, const void *data, size_t size)
{
    return bytes_append(bytes, data, size);
}

struct sink sink_to_bytes(struct bytes *bytes)
{
    return (struct sink){write_bytes, bytes};
}

static int write_fd(void *fd, const void *data, size_t size)
{
    return write_all((int)(intptr_t)fd, data, size);
}

struct sink sink_to_fd(int fd)
{
    return (struct sink){write_fd, (void *)(intptr_t)fd};
}
