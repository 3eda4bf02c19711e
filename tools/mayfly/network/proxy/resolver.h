/* Looks names up in /etc/hosts and then in the DNS, on threads of its own. It reads its files once,
 * in resolver_open, so that the proxy needs none. It asks for exactly the name that it is given:
 * a search domain would make a query for a name that nobody allowed. */
#pragma once

#include <resolv.h>

#include "mayfly/network/config.h"

#define RESOLVER_THREADS 4
#define MAX_ADDRESSES 16

struct addresses {
    struct in6_addr items[MAX_ADDRESSES];
    size_t count;
    bool unanswered; /* there are none because no name server answered */
};

struct lookup {
    uint32_t id;
    char name[MAX_HOST_NAME_LENGTH + 1];
    struct addresses found;
};

struct resolver {
    struct lookup *known; /* from /etc/hosts, one address each */
    size_t known_count;
    int questions[2]; /* pipes */
    int answers[2];
    struct resolver_thread {
        struct resolver *resolver;
        struct __res_state state;
    } threads[RESOLVER_THREADS];
};

/* A resolver lasts as long as its process, and must not move. */
int resolver_open(struct resolver *resolver, const struct proxy_config *config,
                  struct error *error);
int resolver_start(struct resolver *resolver, struct error *error);

/* The lookup comes back on answers[0]. */
int resolver_ask(const struct resolver *resolver, uint32_t id, const char *name);
