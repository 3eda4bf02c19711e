#include "vmm/common/file.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

static int transfer(int fd, uint8_t *data, size_t size, uint64_t offset, bool is_write)
{
    while (size > 0) {
        ssize_t done =
            is_write ? pwrite(fd, data, size, (off_t)offset) : pread(fd, data, size, (off_t)offset);
        if (done < 0 && errno == EINTR)
            continue;
        if (done == 0)
            errno = ENODATA;
        if (done <= 0)
            return -errno;
        data += done;
        size -= (size_t)done;
        offset += (uint64_t)done;
    }
    return 0;
}

int file_read_at(int fd, void *data, size_t size, uint64_t offset)
{
    return transfer(fd, data, size, offset, false);
}

int file_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
    return transfer(fd, (uint8_t *)data, size, offset, true);
}

int64_t file_size(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (S_ISREG(status.st_mode))
        return status.st_size;
    errno = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    return -errno;
}
