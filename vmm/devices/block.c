#include "vmm/devices/block.h"

#include <linux/virtio_blk.h>
#include <linux/virtio_ids.h>
#include <stdio.h>
#include <string.h>

#include "vmm/base/cleanup.h"

#define REQUESTS_PER_TURN 64
#define BYTES_PER_TURN (4 * MIB)
/* A driver that keeps to these stays within BLOCK_MAX_REQUEST_SIZE and within a chain. */
#define MAX_SEGMENTS (VIRTQUEUE_MAX_SIZE / 2 - 2)
#define MAX_SEGMENT_SIZE (128 * KIB)

static uint32_t busy_bit(const struct block *block, const struct block_request *request)
{
    return 1U << (request - block->requests);
}

static void finish(struct block *block, struct block_request *request, uint8_t status)
{
    bool filled = status == VIRTIO_BLK_S_OK && request->kind == IO_READ;
    *request->status = status;
    virtqueue_push(&block->device.queues[0], &request->chain,
                   (uint32_t)(filled ? request->size : 0) + sizeof status);
}

static void report_host_failure(struct block *block, enum io_kind kind, int code)
{
    bool is_full = code == ENOSPC || code == EDQUOT;
    char cause[200];
    snprintf(cause, sizeof cause, "the host cannot %s the file of disk vd%c: %s%s",
             kind == IO_READ ? "read" : "write", 'a' + block->number,
             code == ENODATA ? "it has shrunk" : strerror(code),
             is_full ? "; free some space on the host" : "");
    const struct failure_handler *handler = &block->device.bus->on_failure;
    handler->failed(handler->context, DEVICE_HOST_FAILURE, cause);
}

static uint8_t reserve(struct block *block, const struct block_request *request)
{
    if (disk_reserve(&block->disk, request->start, request->size))
        return VIRTIO_BLK_S_OK;
    const struct failure_handler *handler = &block->device.bus->on_failure;
    handler->failed(handler->context, DEVICE_HOST_FAILURE,
                    "there is no space left for the guest's files in its share of the host's disk");
    return VIRTIO_BLK_S_IOERR;
}

/* Accounts for one step of I/O. Returns whether the request has more to do, or else finishes it. */
static bool take_result(struct block *block, struct block_request *request, ssize_t result)
{
    if (result == 0 && request->kind != IO_SYNC)
        result = -ENODATA;
    if (result < 0) {
        report_host_failure(block, request->kind, (int)-result);
        finish(block, request, VIRTIO_BLK_S_IOERR);
        return false;
    }
    span_skip(&request->rest, (size_t)result);
    if (request->rest.size > 0)
        return true;
    if (request->kind == IO_WRITE)
        disk_note_written(&block->disk, request->start, request->size);
    finish(block, request, VIRTIO_BLK_S_OK);
    return false;
}

static ssize_t perform_now(int fd, enum io_kind kind, const struct span *data, uint64_t offset)
{
    int count = (int)data->count;
    ssize_t result;
    if (kind == IO_SYNC)
        result = TEMP_FAILURE_RETRY(fdatasync(fd));
    else if (kind == IO_READ)
        result = TEMP_FAILURE_RETRY(preadv(fd, data->parts, count, (off_t)offset));
    else
        result = TEMP_FAILURE_RETRY(
            pwritev2(fd, data->parts, count, (off_t)offset, kind == IO_WRITE ? 0 : RWF_DSYNC));
    return result < 0 ? -errno : result;
}

/* Returns the step's result, or -EINPROGRESS if the ring will have it. */
static ssize_t perform(struct block *block, struct block_request *request, struct disk_run run)
{
    struct iovec parts[VIRTQUEUE_MAX_SIZE];
    struct span data = span_slice(&request->rest, 0, run.size, parts, ARRAY_LENGTH(parts));
    if (run.file == DISK_FILE_NONE) {
        span_zero(&data, run.size);
        return (ssize_t)run.size;
    }
    int fd = block->disk.fds[run.file];
    bool use_ring = block->ring->accepts && !request->avoid_ring;
    if (use_ring && request->kind == IO_READ) {
        /* Most reads are of the page cache, and need no ring. Where the file system cannot tell
         * (tmpfs, FUSE), the ring would pass every one of them to a worker thread. */
        if (!block->cannot_try_cache[run.file]) {
            ssize_t got = preadv2(fd, parts, (int)data.count, (off_t)run.file_offset, RWF_NOWAIT);
            if (got > 0)
                return got;
            block->cannot_try_cache[run.file] = got < 0 && errno == EOPNOTSUPP;
        }
        use_ring = !block->cannot_try_cache[run.file];
    }
    request->operation.wake_fd = block->device.notify_fd;
    if (use_ring &&
        io_ring_start(block->ring, &request->operation, request->kind,
                      block->number * DISK_FILE_COUNT + run.file, &data, run.file_offset))
        return -EINPROGRESS;
    return perform_now(fd, request->kind, &data, run.file_offset);
}

/* Takes a request on until it is finished or waits for the ring. */
static void advance(struct block *block, struct block_request *request)
{
    ssize_t result;
    do {
        uint64_t offset = request->start + request->size - request->rest.size;
        struct disk_run run = {DISK_FILE_MAIN, offset, request->rest.size};
        if (request->kind == IO_READ)
            run = disk_locate(&block->disk, offset, request->rest.size);
        result = perform(block, request, run);
        if (request->operation.pending) {
            block->busy |= busy_bit(block, request);
            return;
        }
    } while (take_result(block, request, result));
}

static void resume(struct block *block, struct block_request *request)
{
    block->busy &= ~busy_bit(block, request);
    int result = request->operation.result;
    /* These are the ring's troubles and not the file's, as when it may not start a worker. */
    request->avoid_ring =
        result == -ECANCELED || result == -EAGAIN || result == -EINTR || result == -ENOMEM;
    if (request->avoid_ring || take_result(block, request, result))
        advance(block, request);
}

static uint8_t plan_transfer(const struct block *block, struct block_request *request,
                             uint64_t sector, bool is_write)
{
    const struct chain *chain = &request->chain;
    const struct disk *disk = &block->disk;
    request->rest = is_write ? chain->readable : chain->writable;
    request->size = request->rest.size;
    if (request->size != chain->readable.size + chain->writable.size ||
        request->size % DISK_SECTOR_SIZE || request->size > BLOCK_MAX_REQUEST_SIZE ||
        sector > disk->capacity / DISK_SECTOR_SIZE)
        return VIRTIO_BLK_S_IOERR;
    request->start = sector * DISK_SECTOR_SIZE;
    if (request->size > disk->capacity - request->start ||
        (is_write && disk->mode == DISK_READ_ONLY))
        return VIRTIO_BLK_S_IOERR;
    /* A driver that cannot flush takes every finished write to be durable. */
    bool flushes = block->device.features & VIRTIO_FEATURE(VIRTIO_BLK_F_FLUSH);
    if (is_write)
        request->kind = disk->mode == DISK_WRITABLE && !flushes ? IO_WRITE_DURABLY : IO_WRITE;
    return VIRTIO_BLK_S_OK;
}

static void begin(struct block *block, struct block_request *request)
{
    struct chain *chain = &request->chain;
    struct virtio_blk_outhdr header;
    request->kind = IO_READ;
    request->start = request->size = 0;
    request->rest = (struct span){0};
    request->avoid_ring = false;
    if (chain->readable.size < sizeof header || chain->writable.size == 0) {
        virtio_break(&block->device, "a request lacks its header or its status");
        return;
    }
    span_read(&chain->readable, &header, sizeof header);
    request->status = span_take_last_byte(&chain->writable);

    uint8_t status = VIRTIO_BLK_S_OK;
    if (header.type == VIRTIO_BLK_T_IN || header.type == VIRTIO_BLK_T_OUT)
        status = plan_transfer(block, request, header.sector, header.type == VIRTIO_BLK_T_OUT);
    else if (header.type != VIRTIO_BLK_T_FLUSH)
        status = VIRTIO_BLK_S_UNSUPP;
    else if (block->disk.mode == DISK_WRITABLE) /* an overlay does not outlive the monitor */
        request->kind = IO_SYNC;

    if (status == VIRTIO_BLK_S_OK && header.type == VIRTIO_BLK_T_OUT && request->size > 0)
        status = reserve(block, request);
    if (status == VIRTIO_BLK_S_OK && (request->size > 0 || request->kind == IO_SYNC))
        advance(block, request);
    else
        finish(block, request, status);
}

static struct block_request *first_of(struct block *block, uint32_t bits)
{
    return &block->requests[__builtin_ctz(bits)];
}

static void serve(void *context)
{
    struct block *block = context;
    for (uint32_t left = block->busy; left; left &= left - 1)
        if (!first_of(block, left)->operation.pending)
            resume(block, first_of(block, left));

    /* With every request busy the rest stay in the queue, and the next completion leads here. */
    for (uint64_t count = 0, bytes = 0; block->busy != UINT32_MAX; count++) {
        if (count == REQUESTS_PER_TURN || bytes >= BYTES_PER_TURN) {
            virtio_serve_later(&block->device);
            return;
        }
        struct block_request *request = first_of(block, ~block->busy);
        if (!virtio_pop(&block->device, 0, &request->chain))
            return;
        begin(block, request);
        bytes += request->size;
    }
}

static void wait_for(struct block *block, struct block_request *request)
{
    int status = io_ring_wait(block->ring, &request->operation);
    if (status < 0) {
        report_host_failure(block, request->kind, -status);
        block->ring->accepts = request->operation.pending = false;
        request->operation.result = -EIO;
    }
}

/* After a reset the guest reuses its buffers, so the kernel must be done with them. */
static void reset(void *context)
{
    struct block *block = context;
    for (; block->busy; block->busy &= block->busy - 1)
        wait_for(block, first_of(block, block->busy));
}

static void drain(void *context)
{
    struct block *block = context;
    while (block->busy) {
        struct block_request *request = first_of(block, block->busy);
        wait_for(block, request);
        resume(block, request);
    }
}

static void save(void *context, struct state_writer *writer)
{
    const struct block *block = context;
    state_put_u8(writer, (uint8_t)block->disk.mode);
    state_put_u64(writer, block->disk.capacity);
}

static bool restore(void *context, struct state_reader *reader)
{
    const struct block *block = context;
    return state_get_u8(reader) == block->disk.mode &&
           state_get_u64(reader) == block->disk.capacity;
}

static const struct virtio_type block_type = {
    .name = "block",
    .id = VIRTIO_ID_BLOCK,
    .queue_count = 1,
    .serve = serve,
    .reset = reset,
    .drain = drain,
    .save = save,
    .restore = restore,
};

int block_open(struct block *block, struct virtio_bus *bus, struct io_ring *ring, unsigned number,
               const struct disk_config *config, struct error *error)
{
    block->ring = ring;
    block->number = number;
    int status = disk_open(&block->disk, config, error);
    if (status < 0)
        return fail_within(error, status, "disk vd%c", 'a' + number);

    struct virtio_blk_config geometry = {.capacity = block->disk.capacity / DISK_SECTOR_SIZE,
                                         .size_max = MAX_SEGMENT_SIZE,
                                         .seg_max = MAX_SEGMENTS};
    memcpy(block->device.config, &geometry, MIN(sizeof geometry, VIRTIO_CONFIG_SIZE));
    uint64_t features =
        VIRTIO_FEATURE(VIRTIO_BLK_F_SIZE_MAX) | VIRTIO_FEATURE(VIRTIO_BLK_F_SEG_MAX);
    if (config->mode == DISK_READ_ONLY)
        features |= VIRTIO_FEATURE(VIRTIO_BLK_F_RO);
    if (config->mode == DISK_WRITABLE)
        features |= VIRTIO_FEATURE(VIRTIO_BLK_F_FLUSH);
    return virtio_open(&block->device, bus, &block_type, block, features, error);
}

void block_close(struct block *block)
{
    reset(block);
    virtio_close(&block->device);
    disk_close(&block->disk);
}
