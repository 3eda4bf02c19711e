/* The first and last steps of each call in lasting.h that takes a job. */
#pragma once

#include "mayfly/run/admission.h"
#include "mayfly/sandbox/origin.h"

/* For a call that adds nothing to a sandbox: makes the plan of a job that runs nothing. Only the
 * host's binding to a tenant applies, so work can be saved from under a policy that was tightened.
 */
int lasting_find(struct plan *plan, const struct job *job, const struct job_front *front,
                 struct result *result);

/* That, and lasting_wake. */
int lasting_admit(struct plan *plan, const struct job *job, const struct job_front *front,
                  struct result *result);

/* For any other: admission_pass, the record of that decision, and lasting_wake. */
int lasting_pass(struct admission *admission, const struct job *job, const struct job_front *front,
                 struct result *result);

/* Follows every lasting_pass: concludes, records the end, and returns `status`. `new_id` is that of
 * the sandbox that was made, or NULL. */
int lasting_end(const struct admission *admission, const struct job *job,
                const struct job_front *front, const char *new_id, struct result *result,
                int status);

/* Both, before a sandbox's files are read as a user whom the caller has named, so that the rules
 * can keep a tenant from root. It does nothing for any other job. */
int lasting_pass_reading(const struct job *job, const struct job_front *front,
                         struct result *result);

/* Records an action on `job->sandbox` that lasting_admit has let in. `snapshot` may be NULL. */
int lasting_record(const struct job *job, const struct job_front *front, const char *action,
                   const char *snapshot, struct result *result);

/* lasting_put, for inputs that have passed the gate already. */
int lasting_put_admitted(const struct job *job, const struct job_front *front,
                         struct result *result);

/* Returns `status`. */
int lasting_conclude(struct result *result, int status);
