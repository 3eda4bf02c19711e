/* What all virtio devices share, whatever their transport: status, features, queues, interrupts.
 *
 * One lock, the bus's, guards every virtio device. Whatever enters from the loop or from a vCPU
 * takes it, and every function here expects it held, except where it says otherwise. */
#pragma once

#include <linux/virtio_config.h>
#include <pthread.h>
#include <stdatomic.h>

#include "vmm/devices/devices.h"
#include "vmm/devices/virtqueue.h"

#define VIRTIO_MAX_QUEUES 3
#define VIRTIO_CONFIG_SIZE 64
#define VIRTIO_FEATURE(bit) (1ULL << (bit))

struct virtio_bus {
    pthread_mutex_t lock;
    const struct memory *memory;
    struct loop *loop;
    struct failure_handler on_failure;
};

/* One kind of device. Each call gets the device's `context`. Only `serve` is required. */
struct virtio_type {
    const char *name;
    uint32_t id;
    unsigned queue_count;
    /* Does a bounded amount of work, on the loop's thread, whatever the device's status. */
    void (*serve)(void *context);
    /* Stops using guest memory, on a vCPU's thread. A call to `serve` follows. */
    void (*reset)(void *context);
    /* Pushes every chain that it has popped, before a snapshot. */
    void (*drain)(void *context);
    void (*save)(void *context, struct state_writer *writer);
    bool (*restore)(void *context, struct state_reader *reader);
};

struct virtio_device {
    const struct virtio_type *type;
    void *context;
    struct virtio_bus *bus;
    uint64_t offered_features;
    uint8_t config[VIRTIO_CONFIG_SIZE]; /* constant once the device is open */
    int notify_fd;
    int interrupt_fd;
    struct loop_watch notified;
    struct loop_timer next_turn;

    uint8_t status;
    uint64_t features;
    atomic_uint interrupt_causes; /* needs no lock */
    struct virtqueue queues[VIRTIO_MAX_QUEUES];
};

/* `device` starts as zero. `features` are offered beside those of the rings. Closing is harmless
 * after a failure, or with no opening at all. */
int virtio_open(struct virtio_device *device, struct virtio_bus *bus,
                const struct virtio_type *type, void *context, uint64_t features,
                struct error *error);
void virtio_close(struct virtio_device *device);

/* For the transport. What is out of the legal order is ignored. */
void virtio_set_status(struct virtio_device *device, uint32_t status);
void virtio_set_features(struct virtio_device *device, uint64_t features);
bool virtio_queues_are_open_to_change(const struct virtio_device *device);
void virtio_set_queue_ready(struct virtio_device *device, struct virtqueue *queue, bool ready);

/* Has the loop serve the device. For any thread, with or without the lock. */
void virtio_notify(struct virtio_device *device);

/* Serves the device now, and interrupts the guest if it wants that. */
void virtio_serve(struct virtio_device *device);

/* The same for the loop, which does not hold the lock. `context` is the device. */
void virtio_take_turn(void *context);

/* For a device that has used up its turn: serves it again once the others have had theirs. */
void virtio_serve_later(struct virtio_device *device);

/* False if the queue is empty or the device is not running. A bad chain breaks the device. */
bool virtio_pop(struct virtio_device *device, unsigned queue, struct chain *chain);

/* The guest broke `rule`: the device does nothing more until it is reset. */
void virtio_break(struct virtio_device *device, const char *rule);
bool virtio_is_broken(const struct virtio_device *device);

void virtio_save(struct virtio_device *device, struct state_writer *writer);

/* Reads no guest memory, as the jail may not be closed yet. False if the state does not fit. */
bool virtio_restore(struct virtio_device *device, struct state_reader *reader);
