/* The device's side of a split virtqueue. Everything in the rings is the guest's, and can change at
 * any moment: each value is read once, and checked before use. */
#pragma once

#include <linux/virtio_ring.h>
#include <stdbool.h>
#include <stdint.h>

#include "vmm/common/memory.h"
#include "vmm/devices/span.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "virtio's fields are used unconverted");

#define VIRTQUEUE_MAX_SIZE 256

/* All zero is a queue after a reset. */
struct virtqueue {
    /* The driver's choices, fixed while the queue is ready. */
    uint32_t size;
    uint64_t descriptor_address;
    uint64_t available_address;
    uint64_t used_address;

    bool ready;
    bool has_event_index;
    bool has_indirect;
    const struct memory *memory;
    const struct vring_desc *descriptors;
    struct vring_avail *available;
    struct vring_used *used;

    uint16_t next_available;
    uint16_t next_used;
    uint16_t announced_used;
    bool in_flight[VIRTQUEUE_MAX_SIZE]; /* by head */
    const char *fault;                  /* the rule that the guest broke, after -EPROTO */
};

/* One request's buffers. The spans point into `parts`, so a chain cannot be copied. */
struct chain {
    uint16_t head;
    struct span readable;
    struct span writable;
    struct iovec parts[VIRTQUEUE_MAX_SIZE];
};

/* Checks the driver's choices and makes the queue ready, or returns -EPROTO. */
int virtqueue_enable(struct virtqueue *queue, const struct memory *memory, uint64_t features);

/* Returns 1 with the next chain, 0 if there is none, or -EPROTO. Only after a 0 is the driver sure
 * to notify of the next one. */
int virtqueue_pop(struct virtqueue *queue, struct chain *chain);

/* Undoes the latest pop that is not yet undone. */
void virtqueue_unpop(struct virtqueue *queue, const struct chain *chain);

/* Gives a chain back to the driver, with the count of bytes written to it. */
void virtqueue_push(struct virtqueue *queue, const struct chain *chain, uint32_t written);

/* Whether the driver wants an interrupt for what was pushed since the last call. */
bool virtqueue_wants_interrupt(struct virtqueue *queue);
