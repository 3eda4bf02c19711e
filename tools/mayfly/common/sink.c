#include "mayfly/common/sink.h"

#include <stdint.h>

#include "vmm/base/io.h"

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
