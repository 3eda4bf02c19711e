/* A job's process tree where there is no cgroup v2 to hold it. The session adopts its orphans, so
 * the job is all that descends from the session, and /proc tells who that is.
 *
 * Older releases of gVisor let only PID 1 adopt. There an orphan is known by a mark that it
 * inherits. One that wipes its mark is still held by the sandbox's own limits, and ends with the
 * sandbox. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "vmm/base/error.h"

struct process_tree {
    int64_t earlier_cpu_ns; /* of the session's earlier jobs */
    int64_t cpu_at_kill_ns; /* PID 1 keeps the times of the orphans that it reaps */
    uint64_t mark;          /* 0 if the session adopts */
};

struct process_tree_use {
    int64_t cpu_ns;          /* of the living, and of the dead that anyone waited for */
    uint64_t resident_bytes; /* now; a shared page counts once for each process */
    uint64_t largest_bytes;  /* the most that one process had, of those that have ended */
};

int process_tree_open(struct process_tree *tree, bool can_adopt, struct error *error);

/* For the first process of the job. */
int process_tree_enter(const struct process_tree *tree);

struct process_tree_use process_tree_measure(const struct process_tree *tree);

bool process_tree_has_processes(const struct process_tree *tree);

/* Sends SIGKILL to every process, but may miss those that are being born. */
void process_tree_kill(struct process_tree *tree);

/* Kills and reaps every process, but does not wait for ever: one may be stuck in the kernel. */
void process_tree_end(struct process_tree *tree);
