/* Carries one request to a server in a sandbox, and its reply back. The server is hostile: it gets
 * none of the service's credentials, and its reply can neither set nor use any. */
#pragma once

#include "mayfly/fronts/service/request.h"

struct port_target {
    uint16_t port;
    const char *prefix; /* the service's path for the port, with no slash at its end. It is empty if
                         * the port has a host name of its own, and then its pages may have cookies
                         * and scripts */
    const char *rest;   /* what follows that in the request's target, as it was sent */
};

/* Takes over `stream`, which leads to the server, and makes the request's reply. */
int port_exchange(struct request *request, const struct port_target *target, int stream);

#define MAX_PORT_BODY_BYTES (64 << 20)

/* All of a request to a port of the request's sandbox. */
int port_forward(struct request *request, const char *port, bool has_own_host);
