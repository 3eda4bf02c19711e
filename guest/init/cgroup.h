/* Limits, measures and kills the process tree of one job. Only root can alter or leave a cgroup. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "vmm/base/error.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* The kernel takes no higher limit, and could never have more processes. */
#define CGROUP_MAX_PIDS (4u * 1024 * 1024)

/* The files that every job needs. They are opened ahead, so that a template does it for its clones.
 */
enum cgroup_file {
    CGROUP_MEMORY_MAX,
    CGROUP_MEMORY_PEAK,
    CGROUP_MEMORY_EVENTS,
    CGROUP_PIDS_MAX,
    CGROUP_PIDS_EVENTS,
    CGROUP_CPU_STAT,
    CGROUP_EVENTS,
    CGROUP_FILE_COUNT,
};

struct cgroup {
    char path[64];
    int folder;
    int files[CGROUP_FILE_COUNT];
};

/* Once, at boot. */
int cgroup_enable_controllers(struct error *error);

/* Jobs are made in a cgroup of this name, where there is one. */
#define CGROUP_HELD "held"

/* Limits all later jobs together. */
int cgroup_hold(uint64_t memory_bytes, uint32_t pids);

bool cgroup_has_processes(const struct cgroup *cgroup);

/* On failure there is nothing to destroy. */
int cgroup_create(struct cgroup *cgroup, struct error *error);
void cgroup_destroy(struct cgroup *cgroup);

/* Gives up an empty cgroup for one that another program has made. */
int cgroup_adopt(struct cgroup *cgroup, const char *path, struct error *error);

/* A limit of 0 is none. */
int cgroup_limit(const struct cgroup *cgroup, uint64_t memory_bytes, uint32_t pids,
                 struct error *error);

/* Like fork, with the child inside the cgroup. The child must not use threads or raise(). */
pid_t cgroup_fork(const struct cgroup *cgroup);

/* Moves a process into the cgroup. This takes milliseconds. */
int cgroup_move(const struct cgroup *cgroup, pid_t pid);

/* Sends SIGKILL to every process. */
void cgroup_kill(const struct cgroup *cgroup);

/* Sends any signal to each process that is directly in it. */
void cgroup_signal(const struct cgroup *cgroup, int signal);

/* Kills every process and waits for them, but not for ever: one may be stuck in the kernel. */
void cgroup_empty(const struct cgroup *cgroup);

/* Time that the host took from the VM is not counted. */
int64_t cgroup_cpu_ns(const struct cgroup *cgroup);
uint64_t cgroup_peak_memory(const struct cgroup *cgroup);
bool cgroup_ran_out_of_memory(const struct cgroup *cgroup);
uint64_t cgroup_refused_forks(const struct cgroup *cgroup);

/* Does nothing before Linux 6.12. */
void cgroup_reset_peak_memory(struct cgroup *cgroup);
