#include "vmm/base/io.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

#include "vmm/base/cleanup.h"

union fd_control {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(MAX_PASSED_FDS * sizeof(int))];
};

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int read_exactly(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));
        if (got <= 0)
            return got == 0 ? -ENODATA : -errno;
        done += (size_t)got;
    }
    return 0;
}

ssize_t read_small_file(int dir_fd, const char *path, char *text, size_t capacity)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, text, capacity - 1));
    text[MAX(length, 0)] = '\0';
    return length < 0 ? -errno : length;
}

int write_small_file(int dir_fd, const char *path, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof text)
        return -EOVERFLOW;
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : write_all(fd, text, (size_t)length);
}

int send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t fd_count)
{
    if (fd_count > MAX_PASSED_FDS)
        return -EINVAL;
    union fd_control control = {.bytes = {0}};
    struct iovec part = {(void *)data, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd_count > 0) {
        message.msg_control = control.bytes;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        struct cmsghdr *header = &control.alignment;
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        header->cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(CMSG_DATA(header), fds, fd_count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

ssize_t receive_with_fds(int socket, void *data, size_t capacity, int *fds, size_t fd_count)
{
    for (size_t i = 0; i < fd_count; i++)
        fds[i] = -1;
    union fd_control control;
    struct iovec part = {data, capacity};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control.bytes,
                             .msg_controllen = sizeof control.bytes};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (size < 0)
        return -errno;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return size;
    for (size_t i = 0; i < (header->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(header) + i * sizeof fd, sizeof fd);
        if (i < fd_count)
            fds[i] = fd;
        else
            close(fd);
    }
    return size;
}

static int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

int64_t realtime_ns(void)
{
    return clock_ns(CLOCK_REALTIME);
}

int poll_timeout_until(int64_t deadline_ns)
{
    int64_t left = deadline_ns - monotonic_ns();
    return left <= 0 ? 0 : (int)MIN(left / NS_PER_MS + 1, INT_MAX);
}

int64_t timespec_to_ns(struct timespec time)
{
    const int64_t max_seconds = INT64_MAX / NS_PER_SECOND - 1;
    return MAX(MIN(time.tv_sec, max_seconds), -max_seconds) * NS_PER_SECOND + time.tv_nsec;
}

int set_modified_time(int dir_fd, const char *name, int64_t modified_ns)
{
    struct timespec modified = {modified_ns / NS_PER_SECOND, modified_ns % NS_PER_SECOND};
    if (modified.tv_nsec < 0)
        modified = (struct timespec){modified.tv_sec - 1, modified.tv_nsec + NS_PER_SECOND};
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, modified};
    return utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}
