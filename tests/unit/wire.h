/* The far end of a stand-in guest's network card. */
#pragma once

#include <linux/virtio_net.h>
#include <sys/socket.h>

#include "tests/unit/driver.h"
#include "vmm/devices/net.h"

#define NET_SLOT 2 /* in a machine with no disk */
#define NET_HEADER sizeof(struct virtio_net_hdr_v1)

enum {
    RECEIVE,
    TRANSMIT
};

struct wire {
    int near, far;
};

/* Call between guest_begin and guest_create_devices. */
static inline void wire_begin(struct wire *wire, struct guest *guest)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    *wire = (struct wire){ends[0], ends[1]};
    guest->config.tap_fd = &wire->near;
}

static inline void wire_end(struct wire *wire)
{
    close_fd(&wire->near);
    close_fd(&wire->far);
}
