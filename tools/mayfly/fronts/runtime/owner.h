/* The process that owns a container's VM, from `create` until its first process has ended. */
#pragma once

#include "mayfly/fronts/runtime/attendant.h"
#include "mayfly/fronts/runtime/bundle.h"

/* The caller sets the first group. */
struct vm_owner {
    struct attendant attendant;
    struct oci_bundle bundle;
    const struct container_state *state;
    int listener; /* from control_listen */

    struct stand_in_owner *ends;
    struct card card;
    int starter; /* the connection of `start`, until it has its answer */
    pthread_t server;
    bool is_serving;
};

/* The `own` of a stand_in_request, whose context is a struct vm_owner. */
void vm_owner_run(struct stand_in_owner *ends, void *context);
