#include "guest/init/system_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define MAX_BYTES (16 << 20)

static char *read_text(const char *path, mode_t needed)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (status.st_mode & needed) != needed || status.st_size > MAX_BYTES)
        return NULL;
    AUTO_FREE char *text = calloc(1, (size_t)status.st_size + 1);
    return text && read_exactly(fd, text, (size_t)status.st_size) == 0 ? TAKE(text) : NULL;
}

char *system_file_read(const char *path)
{
    return read_text(path, S_IRUSR | S_IRGRP | S_IROTH);
}

char *system_file_read_private(const char *path)
{
    return read_text(path, 0);
}

int system_file_replace(const char *path)
{
    remove(path);
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}

int system_file_write(const char *path, const char *text)
{
    AUTO_CLOSE int fd = system_file_replace(path);
    if (fd < 0 && (errno == EEXIST || errno == EROFS))
        fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    return fd < 0 ? -errno : write_all(fd, text, strlen(text));
}
