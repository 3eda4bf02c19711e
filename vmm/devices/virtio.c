#include "vmm/devices/virtio.h"

#include <linux/virtio_mmio.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "vmm/base/cleanup.h"

#define COMMON_FEATURES                                                             \
    (VIRTIO_FEATURE(VIRTIO_F_VERSION_1) | VIRTIO_FEATURE(VIRTIO_RING_F_EVENT_IDX) | \
     VIRTIO_FEATURE(VIRTIO_RING_F_INDIRECT_DESC))

/* The steps of a driver's start, each with the bits of those before it. */
enum {
    ACKNOWLEDGED = VIRTIO_CONFIG_S_ACKNOWLEDGE,
    NEGOTIATING = ACKNOWLEDGED | VIRTIO_CONFIG_S_DRIVER,
    NEGOTIATED = NEGOTIATING | VIRTIO_CONFIG_S_FEATURES_OK,
    RUNNING = NEGOTIATED | VIRTIO_CONFIG_S_DRIVER_OK,
};

void virtio_take_turn(void *context)
{
    struct virtio_device *device = context;
    pthread_mutex_lock(&device->bus->lock);
    virtio_serve(device);
    pthread_mutex_unlock(&device->bus->lock);
}

static void on_notified(void *context, uint32_t events)
{
    (void)events;
    virtio_take_turn(context);
}

int virtio_open(struct virtio_device *device, struct virtio_bus *bus,
                const struct virtio_type *type, void *context, uint64_t features,
                struct error *error)
{
    device->type = type;
    device->context = context;
    device->bus = bus;
    device->offered_features = features | COMMON_FEATURES;
    device->notified = (struct loop_watch){on_notified, device};
    device->next_turn = (struct loop_timer){.expired = virtio_take_turn, .context = device};
    device->notify_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    device->interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (device->notify_fd < 0 || device->interrupt_fd < 0 ||
        loop_add(bus->loop, device->notify_fd, EPOLLIN | EPOLLET, &device->notified) < 0)
        return fail_errno(error, "cannot create the %s device's events", type->name);
    return 0;
}

void virtio_close(struct virtio_device *device)
{
    if (!device->type)
        return;
    loop_disarm(device->bus->loop, &device->next_turn);
    loop_remove(device->bus->loop, device->notify_fd, &device->notified);
    close_fd(&device->notify_fd);
    close_fd(&device->interrupt_fd);
}

static void interrupt(struct virtio_device *device, unsigned cause)
{
    atomic_fetch_or(&device->interrupt_causes, cause);
    eventfd_write(device->interrupt_fd, 1);
}

static void announce_used_buffers(struct virtio_device *device)
{
    bool wanted = false;
    for (unsigned i = 0; i < device->type->queue_count; i++)
        wanted |= virtqueue_wants_interrupt(&device->queues[i]);
    if (wanted)
        interrupt(device, VIRTIO_MMIO_INT_VRING);
}

static void reset(struct virtio_device *device)
{
    if (device->status == 0)
        return;
    if (device->type->reset)
        device->type->reset(device->context);
    device->status = 0;
    device->features = 0;
    atomic_store(&device->interrupt_causes, 0);
    memset(device->queues, 0, sizeof device->queues);
    virtio_notify(device);
}

static bool features_are_acceptable(const struct virtio_device *device)
{
    return !(device->features & ~device->offered_features) &&
           device->features & VIRTIO_FEATURE(VIRTIO_F_VERSION_1);
}

static bool is_next_step(const struct virtio_device *device, uint32_t status)
{
    switch (device->status) {
    case 0:
        return status == ACKNOWLEDGED;
    case ACKNOWLEDGED:
        return status == NEGOTIATING;
    case NEGOTIATING:
        return status == NEGOTIATED && features_are_acceptable(device);
    case NEGOTIATED:
        return status == RUNNING;
    default:
        return false;
    }
}

void virtio_set_status(struct virtio_device *device, uint32_t status)
{
    if (status == 0) {
        reset(device);
    } else if (status & VIRTIO_CONFIG_S_FAILED) {
        device->status |= VIRTIO_CONFIG_S_FAILED;
    } else if (is_next_step(device, status)) {
        device->status = (uint8_t)status;
        if (status == RUNNING)
            virtio_notify(device);
    }
}

void virtio_set_features(struct virtio_device *device, uint64_t features)
{
    if (device->status == NEGOTIATING)
        device->features = features;
}

bool virtio_queues_are_open_to_change(const struct virtio_device *device)
{
    return device->status == NEGOTIATED;
}

void virtio_set_queue_ready(struct virtio_device *device, struct virtqueue *queue, bool ready)
{
    if (!virtio_queues_are_open_to_change(device))
        return;
    if (!ready)
        queue->ready = false;
    else if (virtqueue_enable(queue, device->bus->memory, device->features) < 0)
        virtio_break(device, queue->fault);
}

void virtio_notify(struct virtio_device *device)
{
    eventfd_write(device->notify_fd, 1);
}

void virtio_serve(struct virtio_device *device)
{
    device->type->serve(device->context);
    announce_used_buffers(device);
}

void virtio_serve_later(struct virtio_device *device)
{
    loop_arm(device->bus->loop, &device->next_turn, 0);
}

bool virtio_pop(struct virtio_device *device, unsigned queue, struct chain *chain)
{
    if (device->status != RUNNING)
        return false;
    int popped = virtqueue_pop(&device->queues[queue], chain);
    if (popped < 0)
        virtio_break(device, device->queues[queue].fault);
    return popped > 0;
}

bool virtio_is_broken(const struct virtio_device *device)
{
    return device->status & VIRTIO_CONFIG_S_NEEDS_RESET;
}

void virtio_break(struct virtio_device *device, const char *rule)
{
    if (virtio_is_broken(device))
        return;
    device->status |= VIRTIO_CONFIG_S_NEEDS_RESET;
    if (device->status & VIRTIO_CONFIG_S_DRIVER_OK)
        interrupt(device, VIRTIO_MMIO_INT_CONFIG);
    char cause[160];
    snprintf(cause, sizeof cause, "the guest broke its %s device: %s", device->type->name, rule);
    device->bus->on_failure.failed(device->bus->on_failure.context, DEVICE_GUEST_FAULT, cause);
}

static void save_queue(const struct virtqueue *queue, struct state_writer *writer)
{
    state_put_u32(writer, queue->size);
    state_put_u64(writer, queue->descriptor_address);
    state_put_u64(writer, queue->available_address);
    state_put_u64(writer, queue->used_address);
    state_put_u8(writer, queue->ready);
    state_put_u16(writer, queue->next_available);
    state_put_u16(writer, queue->next_used);
}

static bool restore_queue(struct virtio_device *device, struct virtqueue *queue,
                          struct state_reader *reader)
{
    queue->size = state_get_u32(reader);
    queue->descriptor_address = state_get_u64(reader);
    queue->available_address = state_get_u64(reader);
    queue->used_address = state_get_u64(reader);
    bool ready = state_get_u8(reader);
    queue->next_available = state_get_u16(reader);
    queue->next_used = queue->announced_used = state_get_u16(reader);
    return !ready || virtqueue_enable(queue, device->bus->memory, device->features) == 0;
}

void virtio_save(struct virtio_device *device, struct state_writer *writer)
{
    if (device->type->drain)
        device->type->drain(device->context);
    announce_used_buffers(device);
    state_put_u32(writer, device->type->id);
    state_put_u8(writer, device->status);
    state_put_u64(writer, device->features);
    state_put_u32(writer, atomic_load(&device->interrupt_causes));
    for (unsigned i = 0; i < device->type->queue_count; i++)
        save_queue(&device->queues[i], writer);
    if (device->type->save)
        device->type->save(device->context, writer);
}

bool virtio_restore(struct virtio_device *device, struct state_reader *reader)
{
    if (state_get_u32(reader) != device->type->id)
        return false;
    device->status = state_get_u8(reader);
    device->features = state_get_u64(reader);
    uint32_t causes = state_get_u32(reader);
    if (device->status & VIRTIO_CONFIG_S_FEATURES_OK && !features_are_acceptable(device))
        return false;
    for (unsigned i = 0; i < device->type->queue_count; i++)
        if (!restore_queue(device, &device->queues[i], reader))
            return false;
    if (device->type->restore && !device->type->restore(device->context, reader))
        return false;
    /* Signals that were on their way, in either direction, are not in the snapshot. */
    if (causes)
        interrupt(device, causes);
    virtio_serve_later(device);
    return true;
}
