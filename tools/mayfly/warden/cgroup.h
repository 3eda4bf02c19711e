/* The host's cgroups around one whole sandbox, engine and agent included. With v1 they are children
 * of the caller's own, and with v2 they are beside those of monitors. Each holds two more: one for
 * the engine and the agent, and one in which a container's agent makes those of its jobs. */
#pragma once

#include "mayfly/warden/config.h"

#define CGROUP_JOBS "jobs"

/* With v2, all are the same folder. */
enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPUACCT,
    CONTROLLER_CPU,
    CONTROLLER_COUNT,
};

extern const char *const controller_names[CONTROLLER_COUNT];

struct warden_cgroup {
    int failure; /* a negative errno if the search for cgroups failed */
    int version; /* 1 or 2, or 0 if the caller may make no cgroup */
    bool has_cpu;
    char folders[CONTROLLER_COUNT][512];
    int locks[CONTROLLER_COUNT];
};

/* Finds where a new cgroup would go. If nowhere, `version` is 0 and `why_not` has the reason. */
void warden_cgroup_plan(struct warden_cgroup *cgroup, struct error *why_not);

/* `root` is the host's id for the sandbox's root. warden_cgroup_remove follows even a failure. */
int warden_cgroup_build(struct warden_cgroup *cgroup, const struct warden_config *config,
                        uid_t root, struct error *error);

/* Moves the calling process in. It must have one thread. */
int warden_cgroup_enter(const struct warden_cgroup *cgroup);

int64_t warden_cgroup_cpu_ns(const struct warden_cgroup *cgroup);
bool warden_cgroup_saw_oom_kill(const struct warden_cgroup *cgroup);

/* Its processes must have ended. */
void warden_cgroup_remove(struct warden_cgroup *cgroup);

/* Removes the cgroups of wardens that were killed, and returns how many folders that was. */
unsigned warden_cgroup_collect_garbage(void);
