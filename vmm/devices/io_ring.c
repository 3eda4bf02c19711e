#include "vmm/devices/io_ring.h"

#include <sys/eventfd.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define MAX_WORKERS 2

static int confine_and_enable(unsigned ring_fd, const int *fds, unsigned fd_count)
{
    const struct io_uring_restriction allowed[] = {
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_READV},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_WRITEV},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_FSYNC},
        {.opcode = IORING_RESTRICTION_SQE_FLAGS_REQUIRED, .sqe_flags = IOSQE_FIXED_FILE},
        /* With no rule of this kind, newer kernels allow every registration. This one is spent. */
        {.opcode = IORING_RESTRICTION_REGISTER_OP, .register_op = IORING_REGISTER_ENABLE_RINGS},
    };
    unsigned workers[] = {MAX_WORKERS, 1}; /* for files, and for anything else */
    TRY(io_uring_register(ring_fd, IORING_REGISTER_FILES, fds, fd_count));
    TRY(io_uring_register(ring_fd, IORING_REGISTER_IOWQ_MAX_WORKERS, workers,
                          ARRAY_LENGTH(workers)));
    TRY(io_uring_register(ring_fd, IORING_REGISTER_RESTRICTIONS, allowed, ARRAY_LENGTH(allowed)));
    return io_uring_register(ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
}

int io_ring_open(struct io_ring *ring, const int *fds, unsigned fd_count, unsigned depth)
{
    /* Each operation is submitted as it is made, so only the completions need room. */
    struct io_uring_params parameters = {.flags = IORING_SETUP_R_DISABLED | IORING_SETUP_CQSIZE,
                                         .cq_entries = depth};
    TRY(io_uring_queue_init_params(1, &ring->ring, &parameters));
    int status = parameters.features & IO_RING_NEEDED_FEATURE
                     ? confine_and_enable((unsigned)ring->ring.ring_fd, fds, fd_count)
                     : -ENOTSUP;
    if (status < 0) {
        io_uring_queue_exit(&ring->ring);
        return status;
    }
    ring->is_open = ring->accepts = true;
    return 0;
}

void io_ring_close(struct io_ring *ring)
{
    if (ring->is_open)
        io_uring_queue_exit(&ring->ring);
    ring->is_open = ring->accepts = false;
}

bool io_ring_start(struct io_ring *ring, struct io_operation *operation, enum io_kind kind,
                   unsigned file, const struct span *data, uint64_t offset)
{
    struct io_uring_sqe *entry = ring->accepts ? io_uring_get_sqe(&ring->ring) : NULL;
    if (!entry)
        return false;
    if (kind == IO_SYNC)
        io_uring_prep_fsync(entry, (int)file, IORING_FSYNC_DATASYNC);
    else if (kind == IO_READ)
        io_uring_prep_readv(entry, (int)file, data->parts, (unsigned)data->count, offset);
    else
        io_uring_prep_writev2(entry, (int)file, data->parts, (unsigned)data->count, offset,
                              kind == IO_WRITE_DURABLY ? RWF_DSYNC : 0);
    io_uring_sqe_set_flags(entry, IOSQE_FIXED_FILE);
    io_uring_sqe_set_data(entry, operation);
    /* An entry that the kernel refused stays queued, and would run stale with the next one. */
    ring->accepts = io_uring_submit(&ring->ring) == 1;
    operation->pending = ring->accepts;
    return operation->pending;
}

static struct io_operation *take_result(struct io_ring *ring, struct io_uring_cqe *completion)
{
    struct io_operation *operation = io_uring_cqe_get_data(completion);
    operation->result = completion->res;
    operation->pending = false;
    io_uring_cqe_seen(&ring->ring, completion);
    return operation;
}

void io_ring_collect(struct io_ring *ring)
{
    for (struct io_uring_cqe *completion; io_uring_peek_cqe(&ring->ring, &completion) == 0;)
        take_result(ring, completion);
}

int io_ring_wait(struct io_ring *ring, const struct io_operation *operation)
{
    while (operation->pending) {
        struct io_uring_cqe *completion;
        int status = io_uring_wait_cqe(&ring->ring, &completion);
        if (status == 0)
            eventfd_write(take_result(ring, completion)->wake_fd, 1);
        else if (status != -EINTR && status != -EAGAIN)
            return status;
    }
    return 0;
}
