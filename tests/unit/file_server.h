/* A stand-in for the file server, for the tests and the fuzz target of virtio-fs. */
#pragma once

#include <sys/eventfd.h>
#include <sys/mman.h>

#include "tests/unit/driver.h"

#define FS_SLOT 2 /* of a machine with no disks */

struct file_server {
    struct file_link link;
    struct file_queue *queue;
    uint16_t next_available;
};

/* Between guest_begin and guest_create_devices. */
static inline void file_server_begin(struct file_server *server, struct guest *guest)
{
    *server = (struct file_server){.link.fds[0] = temporary_file(sizeof *server->queue)};
    for (int part = FILE_LINK_KICK; part < FILE_LINK_PARTS; part++)
        server->link.fds[part] = eventfd(0, EFD_NONBLOCK);
    server->queue = mmap(NULL, sizeof *server->queue, PROT_READ | PROT_WRITE, MAP_SHARED,
                         server->link.fds[FILE_LINK_MEMORY], 0);
    REQUIRE(server->queue != MAP_FAILED);
    guest->config.file_server = &server->link;
}

static inline void file_server_end(struct file_server *server)
{
    munmap(server->queue, sizeof *server->queue);
    for (int part = 0; part < FILE_LINK_PARTS; part++)
        close(server->link.fds[part]);
}

/* The head of the next request, or -1. */
static inline int file_server_take(struct file_server *server)
{
    const struct file_ring *ring = &server->queue->requests;
    if (server->next_available == ring->available.index)
        return -1;
    return ring->available.heads[server->next_available++ % FILE_QUEUE_SIZE];
}

static inline void *file_server_buffer(const struct file_server *server, int descriptor)
{
    return (uint8_t *)server->queue + server->queue->requests.descriptors[descriptor].addr;
}

static inline void file_server_reply(struct file_server *server, uint32_t head, uint32_t size)
{
    struct file_ring *ring = &server->queue->requests;
    ring->used.entries[ring->used.index++ % FILE_QUEUE_SIZE] = (struct vring_used_elem){head, size};
    eventfd_write(server->link.fds[FILE_LINK_CALL], 1);
}
