/* The first and last steps of each call in lasting.h that takes a job. */
#pragma once

#include "mayfly/run/admission.h"
#include "mayfly/sandbox/origin.h"

/* For a call that adds nothing to a sandbox: makes the plan of a job that runs nothing. Only the
 * host's binding to a tenant applies, so work can be saved from under a policy that was tightened.
 */
int lasting_admit(struct plan *plan, const struct job *job, const struct job_front *front,
                  struct result *result);

/* For any other: admission_pass, and the record of that decision. */
int lasting_pass(struct admission *admission, const struct job *job, const struct job_front *front,
                 struct result *result);

/* Follows every lasting_pass: concludes, records the end, and returns `status`. `new_id` is that of
 * the sandbox that was made, or NULL. */
int lasting_end(const struct admission *admission, const struct job *job,
                const struct job_front *front, const char *new_id, struct result *result,
                int status);

/* Records an action on `job->sandbox` that lasting_admit has let in. `snapshot` may be NULL. */
int lasting_record(const struct job *job, const struct job_front *front, const char *action,
                   const char *snapshot, struct result *result);

/* lasting_put, for inputs that have passed the gate already. */
int lasting_put_admitted(const struct job *job, const struct job_front *front,
                         struct result *result);

/* Returns `status`. */
int lasting_conclude(struct result *result, int status);
