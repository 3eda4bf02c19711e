/* How all work is let in, whichever front it came through: it is planned, and the finished plan
 * passes the policy and the front's own ceilings. No front checks a limit for itself. */
#pragma once

#include "mayfly/run/front.h"

/* The caller sets the first group, and leaves the rest as zeros. */
struct admission {
    enum operation operation;
    const struct timeouts *timeouts; /* as asked for a new lasting sandbox, else NULL */

    struct plan plan; /* as much as could be made */
    struct gate gate; /* its `job` is the one to run */
    struct audit_subject subject;
};

/* For a job that runs something. */
static inline enum operation operation_of(const struct job *job)
{
    return job->sandbox ? OPERATION_EXEC : OPERATION_RUN;
}

/* These two go as far as gate_judge and gate_pass, and fail through `result`. The second also gives
 * `result` its `job_id`. admission_close follows either way. */
int admission_judge(struct admission *admission, const struct job *job,
                    const struct job_front *front, struct result *result);
int admission_pass(struct admission *admission, const struct job *job,
                   const struct job_front *front, struct result *result);

/* For work that has passed, and has been described: gives back the memory that this took. */
void admission_settle(struct admission *admission, const struct job_front *front);

void admission_close(struct admission *admission);

/* The memory to reserve on the host while the work goes on. A compiler and its program never run at
 * once, but an interactor does run beside it. A lasting sandbox has been paid for. */
uint64_t admission_memory(const struct admission *admission);

/* What admission_memory will say, for work that must first wait its turn. It needs no image, and
 * runs no rule. */
uint64_t admission_foresee_memory(enum operation operation, const struct job *job,
                                  const struct places *places, const struct policy *policy);
