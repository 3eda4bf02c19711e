/* Where programs in the guest connect to reach the outside: the HTTP proxy's port, and for each
 * exact destination a listener that stands in for it on the loopback. */
#pragma once

#include "guest/protocol/channel.h"
#include "vmm/base/error.h"

struct guest_route {
    int listener;
    char destination[TUNNEL_MAX_DESTINATION]; /* empty for the HTTP proxy */
};

/* Starts as all zeros. */
struct routes {
    struct guest_route *items;
    size_t count;
    bool has_names; /* in /etc/hosts */
};

/* `request` is a FRAME_NETWORK. routes_close follows either way. */
int routes_open(struct routes *routes, const struct frame *request, struct error *error);
void routes_close(struct routes *routes);
