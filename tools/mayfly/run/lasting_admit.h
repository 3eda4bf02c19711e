/* The first and last steps of each call in lasting.h that takes a job. */
#pragma once

#include "mayfly/run/run.h"
#include "mayfly/sandbox/origin.h"

/* For a call that adds nothing to a sandbox: makes the plan of a job that runs nothing. Only the
 * host's binding to a tenant applies, so work can be saved from under a policy that was tightened.
 */
int lasting_admit(struct plan *plan, const struct job *job, const struct job_front *front,
                  struct result *result);

/* For any other: makes the gate's plan in the same way, and passes the whole gate. */
int lasting_pass(struct gate *gate, const struct job *job, const struct job_front *front,
                 struct result *result);

/* lasting_put, for inputs that have passed the gate already. */
int lasting_put_admitted(const struct job *job, const struct job_front *front,
                         struct result *result);

/* Returns `status`. */
int lasting_conclude(struct result *result, int status);
