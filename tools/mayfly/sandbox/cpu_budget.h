/* Holds a lasting sandbox to its tenant's max_cpu_time, by the host's own count. The agent stops
 * each job, and what the job leaves running, at that limit. This is for a guest that does not. */
#pragma once

#include "mayfly/isolation/isolation.h"

/* Starts as all zeros, which bounds nothing. */
struct cpu_budget {
    int64_t limit_ns; /* the ceiling for one job, or 0 */
    int64_t left_ns;
    int64_t saved_ns;   /* of that, for detached jobs */
    int64_t used_ns;    /* at the last reading */
    int64_t checked_ns; /* on the monotonic clock, or 0 if there has been no reading */
};

/* A call begins, and is one of `calls` that are under way. It brings one job's share, which
 * outlasts the call if it `detaches`. */
void cpu_budget_grant(struct cpu_budget *budget, const struct sandbox *sandbox, size_t calls,
                      bool detaches);

/* What has been used since the last reading is the host's own doing. */
void cpu_budget_forgive(struct cpu_budget *budget);

/* Returns the time until it is to be called again, or fails once the budget is spent. */
int64_t cpu_budget_check(struct cpu_budget *budget, const struct sandbox *sandbox);
