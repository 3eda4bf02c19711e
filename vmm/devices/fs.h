/* virtio-fs. It copies each request into the queue that it shares with a file server, and the reply
 * back. It parses no FUSE, and trusts the server no more than the guest. */
#pragma once

#include "vmm/api/file_queue.h"
#include "vmm/devices/virtio.h"

struct fs_request {
    bool is_in_flight;
    bool is_wanted; /* the guest has not been reset or saved since */
    unsigned queue;
    uint32_t reply_offset, reply_capacity;
    struct chain chain;
};

struct fs {
    struct virtio_device device;
    struct file_link link;
    struct file_queue *shared; /* NULL unless it is open */
    struct loop_watch called, server_ended;
    uint16_t next_available, next_used;
    bool has_failed;
    struct fs_request requests[FILE_QUEUE_REQUESTS];
};

/* `fs` starts as zero. The link's descriptors stay the caller's, and open. */
int fs_open(struct fs *fs, struct virtio_bus *bus, const struct file_link *link,
            struct error *error);
void fs_close(struct fs *fs);
