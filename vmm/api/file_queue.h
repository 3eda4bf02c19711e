/* The memory that a monitor shares with a vhost-user file server, in place of the guest's RAM: one
 * split virtqueue, and a buffer for each request that may be in flight.
 *
 * The monitor is the queue's driver. Request N is descriptor 2N, and the room for its reply, if it
 * has one, is descriptor 2N + 1. Addresses are offsets in this struct. */
#pragma once

#include <linux/virtio_ring.h>
#include <stdint.h>

#define FILE_QUEUE_TAG "mayfly" /* by which the guest mounts it */
#define FILE_QUEUE_REQUESTS 8
#define FILE_QUEUE_SIZE (2 * FILE_QUEUE_REQUESTS)

/* For a request and its reply together. Linux moves up to 1M at once, in one direction. */
#define FILE_QUEUE_BUFFER_BYTES ((1 << 20) + (64 << 10))

struct file_ring {
    _Alignas(16) struct vring_desc descriptors[FILE_QUEUE_SIZE];
    struct {
        uint16_t flags, index, heads[FILE_QUEUE_SIZE], used_event;
    } available;
    struct {
        uint16_t flags, index;
        struct vring_used_elem entries[FILE_QUEUE_SIZE];
        uint16_t available_event;
    } used;
};

struct file_queue {
    struct file_ring requests;
    struct file_ring unused; /* the server insists on a queue for urgent requests too */
    _Alignas(4096) uint8_t buffers[FILE_QUEUE_REQUESTS][FILE_QUEUE_BUFFER_BYTES];
};

/* What joins the two, by descriptor. */
enum file_link_part {
    FILE_LINK_MEMORY, /* a memfd that holds a struct file_queue, and whose size is sealed */
    FILE_LINK_KICK,   /* an eventfd, which the monitor signals */
    FILE_LINK_CALL,   /* an eventfd, which the server signals */
    FILE_LINK_LIFE,   /* a socket that becomes readable once the server has ended */
    FILE_LINK_PARTS,
};

struct file_link {
    int fds[FILE_LINK_PARTS];
};
