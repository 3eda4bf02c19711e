#include "vmm/devices/net.h"

#include <linux/virtio_ids.h>
#include <linux/virtio_net.h>

#include "vmm/base/cleanup.h"

#define FRAMES_PER_TURN 64

enum {
    QUEUE_RECEIVE,
    QUEUE_TRANSMIT,
    QUEUE_COUNT
};

static const struct virtio_net_hdr_v1 plain_header = {.num_buffers = 1};

/* These two return false if there was nothing to do. */
static bool transmit(struct net *net)
{
    struct span *bytes = &net->chain.readable;
    if (!virtio_pop(&net->device, QUEUE_TRANSMIT, &net->chain))
        return false;
    if (bytes->size < sizeof plain_header || net->chain.writable.size > 0) {
        virtio_break(&net->device, "a frame to send has no header, or has a writable buffer");
        return false;
    }
    span_skip(bytes, sizeof plain_header);
    size_t size = bytes->size;
    if (size > 0 && size <= NET_MAX_FRAME) {
        span_read(bytes, net->frame, size);
        /* As on a wire, what cannot be delivered is lost. */
        (void)!write(net->fd, net->frame, size);
    }
    virtqueue_push(&net->device.queues[QUEUE_TRANSMIT], &net->chain, 0);
    return true;
}

/* Until the guest gives a buffer, frames wait in the host's kernel, which bounds them. */
static bool receive(struct net *net)
{
    struct virtqueue *queue = &net->device.queues[QUEUE_RECEIVE];
    struct span *room = &net->chain.writable;
    if (!virtio_pop(&net->device, QUEUE_RECEIVE, &net->chain))
        return false;
    if (room->size < sizeof plain_header || net->chain.readable.size > 0) {
        virtio_break(&net->device, "a buffer for a frame is too small, or cannot be written");
        return false;
    }
    ssize_t size = read(net->fd, net->frame, sizeof net->frame);
    if (size <= 0 || (size_t)size > MIN(NET_MAX_FRAME, room->size - sizeof plain_header)) {
        virtqueue_unpop(queue, &net->chain);
        return size > 0;
    }
    span_write(room, &plain_header, sizeof plain_header);
    span_write(room, net->frame, (size_t)size);
    virtqueue_push(queue, &net->chain, (uint32_t)(sizeof plain_header + (size_t)size));
    return true;
}

static bool fills_turn(struct net *net, bool (*move)(struct net *net))
{
    for (int count = 0; count < FRAMES_PER_TURN; count++)
        if (!move(net))
            return false;
    return true;
}

static void serve(void *context)
{
    struct net *net = context;
    bool has_more = fills_turn(net, transmit);
    if (fills_turn(net, receive) || has_more)
        virtio_serve_later(&net->device);
}

static void on_readable(void *context, uint32_t events)
{
    (void)events;
    virtio_take_turn(context);
}

static const struct virtio_type net_type = {
    .name = "network",
    .id = VIRTIO_ID_NET,
    .queue_count = QUEUE_COUNT,
    .serve = serve,
};

int net_open(struct net *net, struct virtio_bus *bus, int fd, struct error *error)
{
    TRY(virtio_open(&net->device, bus, &net_type, net, 0, error));
    net->fd = fd;
    net->readable = (struct loop_watch){on_readable, &net->device};
    if (loop_add(bus->loop, fd, EPOLLIN | EPOLLET, &net->readable) < 0)
        return fail(error, EINVAL, "cannot wait for frames: --tap takes a tap or a socket");
    net->is_watched = true;
    return 0;
}

void net_close(struct net *net)
{
    if (net->is_watched)
        loop_remove(net->device.bus->loop, net->fd, &net->readable);
    virtio_close(&net->device);
}
