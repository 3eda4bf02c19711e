/* The proxy's decisions: all that it does with what the guest says. Whatever touches the outside
 * goes through `struct relay_world`, so that this can be tested with no network. A function here
 * fails with -EPROTO when the guest has broken the protocol, and any failure ends the proxy. */
#pragma once

#include "guest/protocol/tunnel.h"
#include "mayfly/network/proxy/resolver.h"

struct relay_world {
    void *context;
    /* Returns once the event is on record. */
    int (*tell)(void *context, const struct proxy_event *event);
    /* relay_resolved follows, later. */
    int (*look_up)(void *context, uint32_t id, const char *name);
    /* Returns a non-blocking socket that may still be connecting. relay_dialed follows, later. */
    int (*dial)(void *context, const struct destination *address);
    bool (*is_own)(void *context, const struct in6_addr *address);
};

enum dialing_way {
    WAY_DIRECT,
    WAY_UPSTREAM_TUNNEL,   /* with CONNECT */
    WAY_UPSTREAM_REQUESTS, /* each HTTP request names the destination */
};

/* A connection that the guest has asked for, while its passage is opening. */
struct dialing {
    struct destination destination;
    enum dialing_way way;
    struct addresses addresses; /* those that passed the rules, or the upstream proxy's */
    size_t tried;
    int64_t deadline_ns; /* for the socket in the passage */
};

struct relay {
    struct proxy_config *config;
    struct relay_world world;
    struct tunnel tunnel;
    struct dialing dialings[TUNNEL_GUEST_IDS];
    struct addresses upstream; /* the caller fills this in */
    uint64_t asked;            /* connections, against the cap */
    uint64_t refused_names;    /* against a cap of the same size */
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

/* These two close the socket of a dialing. One tries again, and the other tells the guest. */
int relay_redial(struct relay *relay, uint32_t id, enum dialing_way way);
int relay_give_up(struct relay *relay, uint32_t id, const char *cause);

/* Counts and tells a refusal that came after its connection was made. */
int relay_count_refusal(struct relay *relay, const char *destination, const char *reason);

/* Takes a socket that a published port has accepted from `peer`, or with no `peer`, one from the
 * service. One of the host's ids is free. */
int relay_admit(struct relay *relay, int fd, const struct published_port *port,
                const struct destination *peer);

/* Brings the config's counts up to date, and tells of a cap that has been reached. */
int relay_account(struct relay *relay);
