/* All the processes of one job, held by the best means that the sandbox has: a cgroup v2, as in
 * every VM; else their descent from the session, with cgroup v1 or resource limits. */
#pragma once

#include "guest/init/cgroup.h"
#include "guest/init/cgroup_v1.h"
#include "guest/init/process_tree.h"

struct group {
    unsigned hosted; /* enum hosted_flag */
    struct cgroup v2;
    struct cgroup_v1 v1;
    struct process_tree tree;
    uint64_t earlier_refused_forks;

    /* For when no cgroup keeps them. */
    uint64_t memory_limit;
    uint32_t pids_limit;
    uint64_t peak_memory;
    bool passed_memory_limit;
    int64_t next_look_ns;
};

struct group_report {
    uint64_t peak_memory_bytes;
    bool ran_out_of_memory;
    bool ran_out_of_pids;
};

/* On failure there is nothing to destroy. */
int group_create(struct group *group, unsigned hosted, struct error *error);
void group_destroy(struct group *group);

/* A limit of 0 is none. */
int group_limit(struct group *group, uint64_t memory_bytes, uint32_t pids, struct error *error);

/* Limits all later jobs together, where a cgroup can. */
int group_hold(unsigned hosted, uint64_t memory_bytes, uint32_t pids, struct error *error);

bool group_has_processes(const struct group *group);

/* Like fork. The child must call group_enter, and must not use threads or raise(). */
pid_t group_fork(const struct group *group);
int group_enter(const struct group *group);

/* For the child, once it is the user: without a cgroup, processes are counted by their owner. */
int group_limit_user(const struct group *group);

/* Does what the kernel does not: kills the whole job once it is out of memory. Returns a timeout
 * for poll, after which it is to be called again. */
int group_watch(struct group *group);

void group_kill(struct group *group);

/* Kills every process and waits for them. The first one must have been reaped. */
void group_empty(struct group *group);

int64_t group_cpu_ns(const struct group *group);
struct group_report group_report(const struct group *group);

/* From now on, the report leaves out earlier peaks and refused forks, where the kernel allows. */
void group_restart_report(struct group *group);
