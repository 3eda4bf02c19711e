/* One process of an OCI container, as a job. The first has a VM of its own, and each further one a
 * stream to that VM's agent.
 *
 * The order is container_admit, container_create or container_join, container_attend, and at any
 * point container_end. All but the last fail through `result`. */
#pragma once

#include "mayfly/network/card.h"
#include "mayfly/network/engine_resolver.h"
#include "mayfly/run/admission.h"

/* Starts as all zeros, but for the first group, which is borrowed. */
struct container {
    const struct job *job; /* for which job_is_container */
    const struct job_front *front;

    struct result result;
    struct admission admission;
    json_t *description; /* for the audit log, once admission has been tried */
    struct sandbox sandbox;
    struct link link;
    struct engine_resolver resolver;
    atomic_bool is_suspended;
};

/* Optional, for a caller that is about to change the host: fails if container_admit would deny the
 * job, and only then leaves records. */
int container_foresee(struct container *container);

/* Afterwards container_limits has the limits that the specification must keep to. */
int container_admit(struct container *container);

static inline const struct limits *container_limits(const struct container *container)
{
    return &container->admission.plan.task.limits;
}

struct container_parts {
    const json_t *config; /* for crun, as guest/protocol/container.h wants it */
    int view_fd;          /* the mount namespace of sharing/view.h */
    struct card *card;    /* as card_find left it. It is joined here, if the job `has_card` */
    bool has_engine_resolver;
};

/* Starts the VM, and sets the container up in it. Its command does not run yet. */
int container_create(struct container *container, const struct container_parts *parts);

/* Starts a further process, through a stream from container_connect, which it takes over. */
int container_join(struct container *container, const json_t *process, int stream);

/* Lets the command run, and returns once it has ended and its output has been delivered. */
void container_attend(struct container *container, const struct task_control *control);

/* These two are for another thread, while the first process is attended. */
int container_connect(struct container *container, struct error *error);
int container_suspend(struct container *container, bool suspends, struct error *error);

/* Stops the VM, and records the end. Only `result` is left, for the caller to free. */
void container_end(struct container *container);
