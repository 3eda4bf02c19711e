/* Starts an engine as PID 1 of new namespaces, so that all it starts ends with it. The caller must
 * have one thread. */
#pragma once

#include "mayfly/warden/cgroup.h"
#include "mayfly/warden/mounts.h"

struct engine_launch {
    const struct warden_config *config; /* NULL only tries whether the host allows a sandbox */
    const struct warden_cgroup *cgroup;
    int streams;  /* becomes the agent's stdin */
    int words;    /* becomes stdout and stderr, where a failure to start is told too */
    int call_log; /* see struct engine_setting */
    struct warden_mounts *mounts; /* with a config */
};

/* Returns the child's id. It ends when the caller does. */
pid_t launch_start(const struct engine_launch *launch, struct error *error);
