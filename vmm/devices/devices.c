#include "vmm/devices/devices.h"

#include <string.h>

#include "vmm/base/cleanup.h"
#include "vmm/devices/balloon.h"
#include "vmm/devices/block.h"
#include "vmm/devices/disk_pack.h"
#include "vmm/devices/fs.h"
#include "vmm/devices/net.h"
#include "vmm/devices/serial.h"
#include "vmm/devices/virtio_mmio.h"
#include "vmm/devices/vsock.h"

#define STATE_VERSION 1

/* Large, but fresh from the kernel: only the pages that get used cost anything. */
struct devices {
    struct virtio_bus bus;
    struct virtio_mmio slots[DEVICES_MAX_SLOTS];
    size_t slot_count;
    size_t disk_count;
    struct io_ring ring;
    struct loop_watch ring_ready;
    struct virtio_device balloon;
    struct serial serial;
    struct console console;
    struct vsock vsock;
    struct fs fs;
    struct net net;
    struct block blocks[];
};

static void on_ring_ready(void *context, uint32_t events)
{
    (void)events;
    struct devices *devices = context;
    pthread_mutex_lock(&devices->bus.lock);
    io_ring_collect(&devices->ring);
    for (size_t i = 0; i < devices->disk_count; i++)
        if (devices->blocks[i].busy)
            virtio_serve(&devices->blocks[i].device);
    pthread_mutex_unlock(&devices->bus.lock);
}

/* Many hosts forbid io_uring, so failing here only means that the disks do without. */
static void try_to_open_ring(struct devices *devices)
{
    int fds[MAX_DISKS * DISK_FILE_COUNT];
    unsigned disks = (unsigned)devices->disk_count;
    for (size_t i = 0; i < disks; i++)
        memcpy(&fds[i * DISK_FILE_COUNT], devices->blocks[i].disk.fds,
               DISK_FILE_COUNT * sizeof *fds);
    if (io_ring_open(&devices->ring, fds, disks * DISK_FILE_COUNT, disks * BLOCK_MAX_IN_FLIGHT) < 0)
        return;
    devices->ring_ready = (struct loop_watch){on_ring_ready, devices};
    if (loop_add(devices->bus.loop, devices->ring.ring.ring_fd, EPOLLIN, &devices->ring_ready) < 0)
        io_ring_close(&devices->ring);
}

static int open_all(struct devices *devices, const struct devices_config *config,
                    struct error *error)
{
    struct virtio_bus *bus = &devices->bus;
    TRY(console_open(&devices->console, config->console_fd, config->loop, error));
    TRY(serial_open(&devices->serial, &devices->console, error));
    for (unsigned i = 0; i < config->disk_count; i++) {
        TRY(block_open(&devices->blocks[i], bus, &devices->ring, i, &config->disks[i], error));
        devices->slots[devices->slot_count++].device = &devices->blocks[i].device;
    }
    TRY(vsock_open(&devices->vsock, bus, config->vsock_listener_fd, error));
    devices->slots[devices->slot_count++].device = &devices->vsock.device;
    TRY(balloon_open(&devices->balloon, bus, error));
    devices->slots[devices->slot_count++].device = &devices->balloon;
    if (config->file_server) {
        TRY(fs_open(&devices->fs, bus, config->file_server, error));
        devices->slots[devices->slot_count++].device = &devices->fs.device;
    }
    if (config->tap_fd) {
        TRY(net_open(&devices->net, bus, *config->tap_fd, error));
        devices->slots[devices->slot_count++].device = &devices->net.device;
    }
    if (config->disk_count > 0 && !config->no_io_uring)
        try_to_open_ring(devices);
    return 0;
}

int devices_create(struct devices **devices, const struct devices_config *config,
                   struct error *error)
{
    *devices = NULL;
    if (config->disk_count > MAX_DISKS)
        return fail(error, EINVAL, "a machine has at most %d disks", MAX_DISKS);
    struct devices *made = calloc(1, sizeof *made + config->disk_count * sizeof *made->blocks);
    if (!made)
        return fail_errno(error, "cannot allocate the devices");
    made->bus = (struct virtio_bus){PTHREAD_MUTEX_INITIALIZER, config->memory, config->loop,
                                    config->on_failure};
    made->disk_count = config->disk_count;
    int status = open_all(made, config, error);
    if (status < 0)
        devices_destroy(made);
    else
        *devices = made;
    return status;
}

void devices_destroy(struct devices *devices)
{
    if (!devices)
        return;
    for (size_t i = 0; i < devices->disk_count; i++)
        block_close(&devices->blocks[i]);
    if (devices->ring.is_open)
        loop_remove(devices->bus.loop, devices->ring.ring.ring_fd, &devices->ring_ready);
    io_ring_close(&devices->ring);
    net_close(&devices->net);
    fs_close(&devices->fs);
    virtio_close(&devices->balloon);
    vsock_close(&devices->vsock);
    serial_close(&devices->serial);
    console_close(&devices->console);
    free(devices);
}

size_t devices_slot_count(const struct devices *devices)
{
    return devices->slot_count;
}

int devices_notify_fd(const struct devices *devices, size_t slot)
{
    return devices->slots[slot].device->notify_fd;
}

int devices_interrupt_fd(const struct devices *devices, size_t slot)
{
    return devices->slots[slot].device->interrupt_fd;
}

int devices_serial_interrupt_fd(const struct devices *devices)
{
    return devices->serial.interrupt_fd;
}

void devices_mmio(struct devices *devices, size_t slot, uint64_t offset, void *data, size_t size,
                  bool is_write)
{
    if (slot < devices->slot_count)
        virtio_mmio_access(&devices->slots[slot], offset, data, size, is_write);
    else if (!is_write)
        memset(data, 0, size);
}

void devices_serial_io(struct devices *devices, unsigned offset, uint8_t *byte, bool is_write)
{
    if (is_write)
        serial_write(&devices->serial, offset, *byte);
    else
        *byte = serial_read(&devices->serial, offset);
}

void devices_connect(struct devices *devices, int fd, uint32_t port)
{
    pthread_mutex_lock(&devices->bus.lock);
    vsock_connect(&devices->vsock, fd, port);
    pthread_mutex_unlock(&devices->bus.lock);
}

void devices_flush_console(struct devices *devices)
{
    console_flush(&devices->console);
}

void devices_save(struct devices *devices, struct state_writer *writer)
{
    state_put_u32(writer, STATE_VERSION);
    state_put_u32(writer, (uint32_t)devices->disk_count);
    serial_save(&devices->serial, writer);
    pthread_mutex_lock(&devices->bus.lock);
    for (size_t i = 0; i < devices->slot_count; i++)
        virtio_mmio_save(&devices->slots[i], writer);
    pthread_mutex_unlock(&devices->bus.lock);
}

int devices_pack_disk(struct devices *devices, size_t disk, int fd, uint64_t offset,
                      struct packed_disk *packed, struct error *error)
{
    return disk_pack(&devices->blocks[disk].disk, fd, offset, packed, error);
}

int devices_restore(struct devices *devices, struct state_reader *reader, struct error *error)
{
    if (state_get_u32(reader) != STATE_VERSION)
        return fail(error, EBADMSG,
                    "the snapshot's devices are of another version; make a new one");
    uint32_t disk_count = state_get_u32(reader);
    if (disk_count != devices->disk_count)
        return fail(error, EBADMSG, "the snapshot has %u disks, not %zu; give the same disks again",
                    disk_count, devices->disk_count);
    serial_restore(&devices->serial, reader);
    size_t slot = 0;
    pthread_mutex_lock(&devices->bus.lock);
    while (slot < devices->slot_count && virtio_mmio_restore(&devices->slots[slot], reader))
        slot++;
    pthread_mutex_unlock(&devices->bus.lock);
    if (slot < disk_count && !reader->failed)
        return fail(
            error, EBADMSG,
            "disk vd%c is not the kind or size that the snapshot has; give the same disks again",
            (int)('a' + slot));
    /* The disks, vsock and the balloon are in every snapshot. */
    if (slot >= disk_count + 2 && (slot < devices->slot_count || reader->offset < reader->size))
        return fail(error, EBADMSG,
                    "the snapshot has other devices; give --tap and --file-server as at its boot");
    if (slot < devices->slot_count || reader->failed)
        return fail(error, EBADMSG, "the snapshot's devices are damaged; make a new one");
    return 0;
}
