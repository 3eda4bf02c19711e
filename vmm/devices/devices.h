/* All of a machine's devices, as the rest of the monitor sees them. They know nothing of KVM: they
 * take register accesses, and signal through eventfds.
 *
 * The virtio devices sit in numbered slots: the disks in order, then vsock, then the balloon,
 * then any file system, and then any network card.
 *
 * Threads: devices_mmio and devices_serial_io may be called by any number of vCPU threads. All else
 * is for the loop's thread.
 *
 * After devices_create, a vCPU thread makes only these system calls here: write (to eventfds),
 * futex, and io_uring_enter (a reset waits for the disk). vmm/jail/allowlist.c has the loop's.
 * SIGPIPE and SIGXFSZ must be ignored. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "vmm/api/file_queue.h"
#include "vmm/base/error.h"
#include "vmm/common/loop.h"
#include "vmm/common/memory.h"
#include "vmm/common/options.h"
#include "vmm/common/state.h"

#define DEVICES_MAX_SLOTS (MAX_DISKS + 4)
#define DEVICES_MMIO_SIZE 0x200    /* of one slot's registers */
#define DEVICES_NOTIFY_OFFSET 0x50 /* of QueueNotify within them */
#define DEVICES_SERIAL_PORTS 8
#define DEVICES_MAX_STATE_SIZE 4096

/* Where in a file devices_pack_disk put a disk's content. */
struct packed_disk {
    uint64_t offset;
    uint64_t size;
};

/* The descriptors stay the caller's, and open. A disk's capacity is the size of `fd`, or of the
 * base if it is copy-on-write. */
struct disk_config {
    enum disk_mode mode;
    int fd;                    /* the disk, or for copy-on-write an empty file for the writes */
    int base_fd;               /* copy-on-write only */
    struct packed_disk packed; /* the base within base_fd. Size 0: base_fd is a raw disk. */
    bool needs_grants;         /* copy-on-write only: see disk.h */
    int grants_fd;
};

enum device_failure {
    DEVICE_GUEST_FAULT,  /* the guest broke a rule, and the device now needs a reset */
    DEVICE_HOST_FAILURE, /* a disk's file or the file server failed */
};

/* Called on any thread, with the devices locked: it must not call back, or wait for a vCPU. */
struct failure_handler {
    void (*failed)(void *context, enum device_failure failure, const char *cause);
    void *context;
};

struct devices_config {
    const struct memory *memory;
    struct loop *loop;
    struct failure_handler on_failure;
    struct disk_config disks[MAX_DISKS];
    size_t disk_count;
    int console_fd;        /* -1 discards the serial port's output. May be blocking. */
    int vsock_listener_fd; /* a listening Unix socket for "CONNECT <port>\n", or -1 */
    const struct file_link *file_server; /* or NULL, for a machine with no virtio-fs */
    const int *tap_fd; /* as in net.h, or NULL for a machine with no network card */
    bool no_io_uring;
};

struct devices;

/* Call before the jail closes, but in the process and thread that will run the loop. -EBADMSG means
 * that a packed disk is damaged. */
int devices_create(struct devices **devices, const struct devices_config *config,
                   struct error *error);
void devices_destroy(struct devices *devices);

size_t devices_slot_count(const struct devices *devices);

/* An eventfd to signal for a 4-byte write of any value at DEVICES_NOTIFY_OFFSET (ioeventfd).
 * Binding it is optional: such a write through devices_mmio does the same. */
int devices_notify_fd(const struct devices *devices, size_t slot);

/* Eventfds that the devices signal for each edge of their interrupt lines (irqfd). */
int devices_interrupt_fd(const struct devices *devices, size_t slot);
int devices_serial_interrupt_fd(const struct devices *devices);

/* A guest's access, with any slot, offset and size. A read always fills `data`. */
void devices_mmio(struct devices *devices, size_t slot, uint64_t offset, void *data, size_t size,
                  bool is_write);
void devices_serial_io(struct devices *devices, unsigned offset, uint8_t *byte, bool is_write);

/* Joins a Unix stream socket to a vsock port of the guest, and takes `fd` over. Any failure shows
 * as the end of that stream. */
void devices_connect(struct devices *devices, int fd, uint32_t port);

/* Writes what the console still holds, as far as that needs no waiting. Call before exiting. */
void devices_flush_console(struct devices *devices);

/* To take a snapshot: stop the vCPUs, call devices_save, then save the interrupt controllers, the
 * memory and the copy-on-write disks, all without running the loop. It finishes the disk I/O in
 * flight, which writes to guest memory. The devices run on afterwards. */
void devices_save(struct devices *devices, struct state_writer *writer);

/* Writes the whole content of a copy-on-write disk, less its zeros, to `fd` from `offset` on. */
int devices_pack_disk(struct devices *devices, size_t disk, int fd, uint64_t offset,
                      struct packed_disk *packed, struct error *error);

/* Call on new devices, after the memory and the interrupt controllers are restored and the
 * interrupt descriptors bound: it repeats any interrupt that the guest has not acknowledged.
 * -EBADMSG if the state is damaged, or is of disks of another number, mode or capacity. */
int devices_restore(struct devices *devices, struct state_reader *reader, struct error *error);
