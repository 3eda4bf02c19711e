/* Where programs in the guest connect to reach the outside: the HTTP proxy's port, the stand-in
 * addresses of allowed names, and allowed addresses themselves.
 *
 * Where the kernel can divert connections, they all come to the proxy's listener. Elsewhere each
 * address and port needs a listener of its own. */
#pragma once

#include "guest/init/loopback.h"
#include "guest/init/stand_ins.h"
#include "guest/protocol/channel.h"
#include "vmm/base/error.h"

#define MAX_LISTENERS 640

/* Starts as ROUTES_CLOSED. */
struct routes {
    struct frame_route *allowed;
    size_t allowed_count;
    struct stand_ins stand_ins;

    int listeners[MAX_LISTENERS]; /* the proxy's is the first */
    size_t listener_count;
    size_t lasting_count; /* those after these are for names, and the oldest makes way */
    size_t named_count;   /* all that there have been for names */

    bool is_settled; /* diverting has been tried */
    int diversion;   /* negative if there is none */
    bool has_default_routes;
};

#define ROUTES_CLOSED(names_fd)                     \
    {                                               \
        .stand_ins.fd = (names_fd), .diversion = -1 \
    }

/* `request` is a FRAME_NETWORK. routes_close follows either way. */
int routes_open(struct routes *routes, const struct frame *request, struct error *error);
void routes_close(struct routes *routes);

/* An IPv4 address at which the name can now be reached, in the host's byte order, or 0 if the name
 * is not allowed at any port. */
uint32_t routes_place_name(struct routes *routes, const char *name);

/* Where an accepted connection is meant to go, as HOST:PORT, or "" for the HTTP proxy. False if its
 * address stands for nothing. */
bool routes_find_destination(struct routes *routes, int fd, char text[TUNNEL_MAX_DESTINATION]);
