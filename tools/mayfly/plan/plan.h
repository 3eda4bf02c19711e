/* A job made exact: its level, image, command and limits, with every default filled in. */
#pragma once

#include "mayfly/agent/task.h"
#include "mayfly/isolation/isolation.h"
#include "mayfly/plan/source.h"

/* A job's tight limits are meant for its program, and no compiler would fit in them. */
#define MIN_COMPILER_MEMORY (1ULL << 30)

/* Starts as all zeros, and borrows from its job. */
struct plan {
    const struct isolation *level;
    struct origin *origin; /* the job's lasting sandbox or snapshot, or NULL */
    const char *image_name;
    struct image image;            /* with an origin, it has no folder */
    const struct texts *mounts;    /* the job's, or its sandbox's */
    const struct texts *allow;     /* the job's destinations, or those of its lasting sandbox */
    const struct secrets *secrets; /* likewise, and then with no values */
    bool has_network;              /* destinations, or a port */
    bool opens_network;            /* and it is not that of a sandbox which has one already */
    int64_t max_lifetime_ns;       /* of a new lasting sandbox, by the policy, or 0 */
    int64_t max_cpu_time_ns;       /* by the policy, or 0 */
    struct task task;
    struct source source;
    uint64_t judge_memory_bytes; /* the limit of its checker and its interactor, or 0 */
    bool has_interactor;
    bool compiles;
    struct task compile; /* all zeros unless it does; it borrows the task's variables */
};

/* `captured` is whether the job's output goes into its result. */
int plan_make(struct plan *plan, const struct job *job, const struct places *places, bool captured,
              struct error *error);

/* The verdict for a failure of plan_make. Building an image for its first use may fail, or be
 * cancelled, through no fault of the job. */
enum verdict plan_verdict(int status);

/* The same with nothing to run, for work on a lasting sandbox itself. */
int plan_make_idle(struct plan *plan, const struct job *job, const struct places *places,
                   struct error *error);

/* Only `compiles` and the limits of both tasks, which need no image and so are quick to find. */
int plan_make_limits(struct plan *plan, const struct job *job, const struct places *places,
                     struct error *error);

/* Whether its image, or that of its sandbox or snapshot, has a sudo that works. */
bool plan_has_sudo(const struct plan *plan);

void plan_free(struct plan *plan);
