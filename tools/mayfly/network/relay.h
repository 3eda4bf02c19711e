/* The proxy's decisions: all that it does with what the guest says. Whatever touches the outside
 * goes through `struct relay_world`, so that this can be tested with no network. A function here
 * fails with -EPROTO when the guest has broken the protocol, and any failure ends the proxy. */
#pragma once

#include "guest/protocol/tunnel.h"
#include "mayfly/network/resolver.h"

struct relay_world {
    void *context;
    /* Returns once the event is on record. */
    int (*tell)(void *context, const struct proxy_event *event);
    /* relay_resolved follows, later. */
    int (*look_up)(void *context, uint32_t id, const char *name);
    /* Returns a non-blocking socket that may still be connecting. relay_dialed follows, later. */
    int (*dial)(void *context, const struct destination *address);
};

/* A connection that the guest has asked for, while its passage is opening. */
struct dialing {
    struct destination destination;
    struct addresses addresses; /* those that passed the rules */
    size_t tried;
    int64_t deadline_ns; /* for the socket in the passage */
};

struct relay {
    struct proxy_config *config;
    struct relay_world world;
    struct tunnel tunnel;
    struct dialing dialings[TUNNEL_GUEST_IDS];
    uint64_t asked; /* connections, against the cap */
    bool told_connections_cap;
    bool told_bytes_cap;
    bool finishing; /* FRAME_TUNNEL_FINISH is sent */
    bool finished;  /* and answered */
};

void relay_init(struct relay *relay, struct proxy_config *config, struct channel *channel,
                const struct relay_world *world);

int relay_handle(struct relay *relay, const struct frame *frame);
int relay_resolved(struct relay *relay, uint32_t id, const struct addresses *found);

/* `code` is 0, or the errno that connecting ended with. */
int relay_dialed(struct relay *relay, uint32_t id, int code);

/* Takes a socket that a published port has accepted from `peer`. One of the host's ids is free. */
int relay_admit(struct relay *relay, int fd, const struct published_port *port,
                const struct destination *peer);

/* Brings the config's counts up to date, and tells of a cap that has been reached. */
int relay_account(struct relay *relay);
