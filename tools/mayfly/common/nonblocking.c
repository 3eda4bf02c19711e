#include "mayfly/common/nonblocking.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"

static void learn_kind(struct nonblocking_writer *writer, size_t size)
{
    struct stat status = {0};
    fstat(writer->fd, &status); /* if this fails, so does the write */
    if (S_ISSOCK(status.st_mode)) {
        writer->kind = NONBLOCKING_SOCKET;
    } else if (!S_ISFIFO(status.st_mode) && !isatty(writer->fd)) {
        writer->kind = NONBLOCKING_FILE;
    } else if (size > PIPE_BUF || !S_ISFIFO(status.st_mode)) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", writer->fd);
        writer->own_fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        writer->kind = writer->own_fd >= 0 ? NONBLOCKING_REOPENED : NONBLOCKING_SHARED;
    }
}

static ssize_t write_if_ready(int fd, const void *data, size_t size)
{
    struct pollfd ready = {.fd = fd, .events = POLLOUT};
    return poll(&ready, 1, 0) > 0 ? write(fd, data, MIN(size, PIPE_BUF)) : 0;
}

ssize_t nonblocking_write(struct nonblocking_writer *writer, const void *data, size_t size)
{
    /* A pipe stays unknown while writes are small, which spares most jobs the second open. */
    if (writer->kind == NONBLOCKING_UNKNOWN)
        learn_kind(writer, size);
    ssize_t written;
    if (writer->kind == NONBLOCKING_FILE)
        written = write(writer->fd, data, size);
    else if (writer->kind == NONBLOCKING_SOCKET)
        written = send(writer->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    else if (writer->kind == NONBLOCKING_REOPENED)
        written = write(writer->own_fd, data, size);
    else
        written = write_if_ready(writer->fd, data, size);
    if (written >= 0)
        return written;
    return errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

void nonblocking_close(struct nonblocking_writer *writer)
{
    if (writer->kind == NONBLOCKING_REOPENED)
        close_fd(&writer->own_fd);
    writer->kind = NONBLOCKING_UNKNOWN;
}
