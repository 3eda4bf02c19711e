/* virtio-net. It moves whole Ethernet frames between the guest and one descriptor, and parses none.
 * It offers no offloads, so the host's kernel never acts on a header that the guest wrote. */
#pragma once

#include "vmm/devices/virtio.h"

/* With room for VLAN tags. A larger frame is dropped, in either direction. */
#define NET_MAX_FRAME 2048

struct net {
    struct virtio_device device;
    int fd;
    bool is_watched;
    struct loop_watch readable;
    struct chain chain;
    uint8_t frame[NET_MAX_FRAME + 1];
};

/* `net` starts as zero. `fd` stays the caller's. It never blocks, and carries one frame in each
 * read or write, as a tap does. */
int net_open(struct net *net, struct virtio_bus *bus, int fd, struct error *error);
void net_close(struct net *net);
