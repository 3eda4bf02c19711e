/* The one io_uring that all disks share. io_uring is not subject to seccomp, so the ring is
 * restricted before it is enabled: it can read, write and sync the disks' files, and nothing else.
 * The bus's lock guards it. */
#pragma once

#include <liburing.h>
#include <stdbool.h>

#include "vmm/devices/span.h"

/* Before Linux 5.18, restricting and enabling a ring each sleep for an RCU period, which is longer
 * than a short job. No ring is opened there. This feature came with that release. */
#define IO_RING_NEEDED_FEATURE IORING_FEAT_LINKED_FILE

enum io_kind {
    IO_READ,
    IO_WRITE,
    IO_WRITE_DURABLY,
    IO_SYNC,
};

/* The caller keeps it in place while it is pending. */
struct io_operation {
    int wake_fd; /* an eventfd, signalled if io_ring_wait collects the result */
    bool pending;
    int result; /* a count of bytes, or a negative errno */
};

/* All zero is a ring that takes nothing. */
struct io_ring {
    struct io_uring ring;
    bool is_open;
    bool accepts;
};

/* `fds` may hold -1. At most `depth` operations may be pending. */
int io_ring_open(struct io_ring *ring, const int *fds, unsigned fd_count, unsigned depth);
void io_ring_close(struct io_ring *ring);

/* Starts an operation on fds[file]. False if the caller must do it by other means. Only the bytes
 * of `data` need outlive the call, not its list of parts. */
bool io_ring_start(struct io_ring *ring, struct io_operation *operation, enum io_kind kind,
                   unsigned file, const struct span *data, uint64_t offset);

/* Hands out the results that are ready. The ring's descriptor is readable while there are any. */
void io_ring_collect(struct io_ring *ring);

/* Waits until `operation` is not pending. For any thread. */
int io_ring_wait(struct io_ring *ring, const struct io_operation *operation);
