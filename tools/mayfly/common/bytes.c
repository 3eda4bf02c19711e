#include "mayfly/common/bytes.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define READ_STEP 2048

static int reserve(struct bytes *bytes, size_t room)
{
    if (room > SIZE_MAX / 4 - bytes->size)
        return -ENOMEM;
    size_t needed = bytes->size + room + 1;
    if (needed <= bytes->capacity)
        return 0;
    size_t capacity = MAX(needed, bytes->capacity + bytes->capacity / 2);
    char *data = realloc(bytes->data, capacity);
    if (!data)
        return -ENOMEM;
    bytes->data = data;
    bytes->capacity = capacity;
    return 0;
}

int bytes_append(struct bytes *bytes, const void *data, size_t size)
{
    TRY(reserve(bytes, size));
    if (size > 0)
        memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    bytes->data[bytes->size] = '\0';
    return 0;
}

int bytes_append_text(struct bytes *bytes, const char *text)
{
    return bytes_append(bytes, text, strlen(text));
}

int bytes_append_format(struct bytes *bytes, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return -ENOMEM;
    int status = bytes_append(bytes, text, (size_t)size);
    free(text);
    return status;
}

bool bytes_start_with(const struct bytes *bytes, const char *prefix)
{
    return bytes->size >= strlen(prefix) && memcmp(bytes->data, prefix, strlen(prefix)) == 0;
}

void bytes_drop(struct bytes *bytes, size_t size)
{
    if (size == 0)
        return;
    bytes->size -= size;
    memmove(bytes->data, bytes->data + size, bytes->size + 1);
}

int bytes_move(struct bytes *from, struct bytes *to)
{
    TRY(bytes_append(to, from->data, from->size));
    bytes_drop(from, from->size);
    return 0;
}

int bytes_read(struct bytes *bytes, int fd, size_t limit)
{
    for (;;) {
        TRY(reserve(bytes, READ_STEP));
        ssize_t count = read(fd, bytes->data + bytes->size, bytes->capacity - bytes->size - 1);
        if (count > 0)
            bytes->size += (size_t)count;
        bytes->data[bytes->size] = '\0';
        if (count < 0 && errno != EINTR)
            return -errno;
        if (bytes->size > limit)
            return -EFBIG;
        if (count == 0)
            return 0;
    }
}

void bytes_evict(const struct bytes *bytes)
{
    if (bytes->mapping)
        madvise(bytes->mapping->start, bytes->mapping->size, MADV_DONTNEED);
}

void bytes_free(struct bytes *bytes)
{
    if (!bytes->mapping)
        free(bytes->data);
    *bytes = (struct bytes){0};
}
