/* Whole reads and writes, descriptor passing and clocks. Failures are negative errno values, and
 * EINTR is retried. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define NS_PER_MS 1000000LL
#define NS_PER_SECOND 1000000000LL
#define MAX_PASSED_FDS 4

/* Waits, if `fd` is non-blocking, until it has taken everything. */
int write_all(int fd, const void *data, size_t size);

/* -ENODATA if the stream ends first. */
int read_exactly(int fd, void *data, size_t size);

/* For files in /proc and /sys. Reading gives the length, and terminates `text`. */
ssize_t read_small_file(int dir_fd, const char *path, char *text, size_t capacity);
int write_small_file(int dir_fd, const char *path, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Sends one message with up to MAX_PASSED_FDS descriptors. Never raises SIGPIPE. */
int send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t fd_count);

/* Receives one message and returns its size, or 0 at the end. Slots of `fds` that no descriptor
 * arrived for become -1, and surplus descriptors are closed. */
ssize_t receive_with_fds(int socket, void *data, size_t capacity, int *fds, size_t fd_count);

int64_t monotonic_ns(void);
int64_t realtime_ns(void);

/* A time that does not fit, some 292 years from 1970, becomes the nearest that does. */
int64_t timespec_to_ns(struct timespec time);

/* Sets when `name` in the folder was last modified. It does not follow a link. */
int set_modified_time(int dir_fd, const char *name, int64_t modified_ns);

/* A timeout for poll() that ends at `deadline_ns` on the monotonic clock, never before it. */
int poll_timeout_until(int64_t deadline_ns);
