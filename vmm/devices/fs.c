#include "vmm/devices/fs.h"

#include <errno.h>
#include <linux/virtio_fs.h>
#include <linux/virtio_ids.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define QUEUE_COUNT 2 /* for urgent requests, and for the rest */

static void fail_server(struct fs *fs, const char *cause)
{
    const struct failure_handler *handler = &fs->device.bus->on_failure;
    if (!fs->has_failed)
        handler->failed(handler->context, DEVICE_HOST_FAILURE, cause);
    fs->has_failed = true;
}

static void finish(struct fs *fs, struct fs_request *request, uint32_t size)
{
    if (request->is_wanted && !virtio_is_broken(&fs->device)) {
        span_write(&request->chain.writable,
                   fs->shared->buffers[request - fs->requests] + request->reply_offset, size);
        virtqueue_push(&fs->device.queues[request->queue], &request->chain, size);
    }
    request->is_wanted = false;
}

static void take_replies(struct fs *fs)
{
    struct file_ring *ring = &fs->shared->requests;
    uint16_t end = __atomic_load_n(&ring->used.index, __ATOMIC_ACQUIRE);
    /* Each entry ends a request or fails, so this is bounded. */
    for (; fs->next_used != end && !fs->has_failed; fs->next_used++) {
        const struct vring_used_elem *entry = &ring->used.entries[fs->next_used % FILE_QUEUE_SIZE];
        uint32_t head = __atomic_load_n(&entry->id, __ATOMIC_RELAXED);
        uint32_t size = __atomic_load_n(&entry->len, __ATOMIC_RELAXED);
        struct fs_request *request = &fs->requests[head / 2 % FILE_QUEUE_REQUESTS];
        if (head % 2 || head >= FILE_QUEUE_SIZE || !request->is_in_flight ||
            size > request->reply_capacity) {
            fail_server(fs, "the file server gave a reply that fits no request");
        } else {
            finish(fs, request, size);
            request->is_in_flight = false;
        }
    }
}

/* Returns false if there is nothing to pass on. */
static bool pass_request(struct fs *fs, struct fs_request *request)
{
    struct chain *chain = &request->chain;
    for (request->queue = 0; !virtio_pop(&fs->device, request->queue, chain);)
        if (++request->queue == QUEUE_COUNT)
            return false;
    size_t size = chain->readable.size, offset = (size + 7) & ~(size_t)7;
    if (size == 0 || offset + chain->writable.size > FILE_QUEUE_BUFFER_BYTES) {
        virtio_break(&fs->device, "a request is empty, or larger than FUSE allows");
        return false;
    }
    uint16_t number = (uint16_t)(request - fs->requests), head = 2 * number;
    uint64_t address = (uint64_t)(fs->shared->buffers[number] - (uint8_t *)fs->shared);
    request->is_in_flight = request->is_wanted = true;
    request->reply_offset = (uint32_t)offset;
    request->reply_capacity = (uint32_t)chain->writable.size;
    span_read(&chain->readable, fs->shared->buffers[number], size);

    struct file_ring *ring = &fs->shared->requests;
    ring->descriptors[head] = (struct vring_desc){
        address, (uint32_t)size, request->reply_capacity ? VRING_DESC_F_NEXT : 0, head + 1};
    ring->descriptors[head + 1] =
        (struct vring_desc){address + offset, request->reply_capacity, VRING_DESC_F_WRITE, 0};
    ring->available.heads[fs->next_available++ % FILE_QUEUE_SIZE] = head;
    __atomic_store_n(&ring->available.index, fs->next_available, __ATOMIC_RELEASE);
    return true;
}

/* With no buffer free, the server's next reply brings the next turn. */
static void serve(void *context)
{
    struct fs *fs = context;
    take_replies(fs);
    uint16_t first = fs->next_available;
    for (size_t i = 0; i < FILE_QUEUE_REQUESTS && !fs->has_failed; i++)
        if (!fs->requests[i].is_in_flight && !pass_request(fs, &fs->requests[i]))
            break;
    if (fs->next_available != first)
        eventfd_write(fs->link.fds[FILE_LINK_KICK], 1);
}

static void reset(void *context)
{
    struct fs *fs = context;
    for (size_t i = 0; i < FILE_QUEUE_REQUESTS; i++)
        fs->requests[i].is_wanted = false;
}

/* The server's own state cannot be saved, so only a guest that has mounted nothing restores well.
 */
static void drain(void *context)
{
    struct fs *fs = context;
    for (size_t i = 0; i < FILE_QUEUE_REQUESTS; i++)
        finish(fs, &fs->requests[i], 0);
}

static void on_called(void *context, uint32_t events)
{
    (void)events;
    struct fs *fs = context;
    virtio_take_turn(&fs->device);
}

static void on_server_ended(void *context, uint32_t events)
{
    (void)events;
    struct fs *fs = context;
    pthread_mutex_lock(&fs->device.bus->lock);
    fail_server(fs, "the file server has ended");
    pthread_mutex_unlock(&fs->device.bus->lock);
}

static const struct virtio_type fs_type = {
    .name = "file system",
    .id = VIRTIO_ID_FS,
    .queue_count = QUEUE_COUNT,
    .serve = serve,
    .reset = reset,
    .drain = drain,
};

int fs_open(struct fs *fs, struct virtio_bus *bus, const struct file_link *link,
            struct error *error)
{
    struct stat status;
    if (fstat(link->fds[FILE_LINK_MEMORY], &status) < 0 || status.st_size != sizeof *fs->shared)
        return fail(error, EINVAL, "the file server's memory is not of this monitor's layout");
    TRY(virtio_open(&fs->device, bus, &fs_type, fs, 0, error));
    const struct virtio_fs_config config = {.tag = FILE_QUEUE_TAG, .num_request_queues = 1};
    memcpy(fs->device.config, &config, sizeof config);
    void *shared = mmap(NULL, sizeof *fs->shared, PROT_READ | PROT_WRITE, MAP_SHARED,
                        link->fds[FILE_LINK_MEMORY], 0);
    if (shared == MAP_FAILED)
        return fail_errno(error, "cannot map the file server's memory");
    fs->shared = shared;
    fs->link = *link;
    fs->called = (struct loop_watch){on_called, fs};
    fs->server_ended = (struct loop_watch){on_server_ended, fs};
    if (loop_add(bus->loop, link->fds[FILE_LINK_CALL], EPOLLIN | EPOLLET, &fs->called) < 0 ||
        loop_add(bus->loop, link->fds[FILE_LINK_LIFE], EPOLLIN | EPOLLET, &fs->server_ended) < 0)
        return fail(error, EINVAL, "cannot wait for the file server");
    return 0;
}

void fs_close(struct fs *fs)
{
    if (fs->shared) {
        loop_remove(fs->device.bus->loop, fs->link.fds[FILE_LINK_CALL], &fs->called);
        loop_remove(fs->device.bus->loop, fs->link.fds[FILE_LINK_LIFE], &fs->server_ended);
        munmap(fs->shared, sizeof *fs->shared);
    }
    virtio_close(&fs->device);
}
