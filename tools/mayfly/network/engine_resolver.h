/* Carries a container's DNS queries to the name server that Docker keeps on the loopback of the
 * container's network namespace, which the guest's card cannot reach. */
#pragma once

#include <pthread.h>

#include "mayfly/isolation/isolation.h"

/* Starts as all zeros. */
struct engine_resolver {
    bool is_open;
    pthread_t thread;
    int socket;
    struct channel channel;
};

/* For a caller in that namespace, once the container has been created. */
int engine_resolver_open(struct engine_resolver *resolver, struct sandbox *sandbox, int cancel_fd,
                         struct result *result);
void engine_resolver_close(struct engine_resolver *resolver);
