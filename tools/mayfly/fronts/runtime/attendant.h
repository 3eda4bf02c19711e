/* What the owners of a container's first process and of an exec both do. */
#pragma once

#include "mayfly/fronts/runtime/stand_in.h"
#include "mayfly/fronts/runtime/state.h"
#include "mayfly/run/container.h"

/* Starts as all zeros. */
struct attendant {
    const struct runtime *runtime;
    struct places places;
    struct policy policy;
    struct job_front front;
    struct container container;
};

/* In the command's own process. It notes the options that later commands need in `state`, if that
 * has none yet, and else takes them from there. It also gives `job` its tenant. */
int attendant_open(struct attendant *attendant, const struct runtime *runtime,
                   struct container_state *state, struct job *job, struct error *error);

/* The rest is for the owner. This is container_admit, with the owner's streams. */
int attendant_admit(struct attendant *attendant, const struct stand_in_owner *owner);

/* The cause of the container's failure, in words from which engines choose their exit code. */
const struct error *attendant_failure(struct attendant *attendant);

/* Ends the job, and has the stand-in exit. */
void attendant_finish(struct attendant *attendant, struct stand_in_owner *owner);
