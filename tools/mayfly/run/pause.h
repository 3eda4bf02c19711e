/* Pausing a lasting sandbox, resuming it, and moving its end. The rules of lasting.h hold. */
#pragma once

#include "mayfly/run/front.h"

/* Returns 1 once it is paused, or 0 if it was already. Jobs that run in it end as `cancelled`, and
 * detached ones go on when it resumes. */
int lasting_pause(const struct job *job, const struct job_front *front, struct result *result);

/* Does nothing to a sandbox that runs. With `job->cold`, it boots from its disk. The policy's
 * ceilings apply, and its rules do not, since no new code runs. */
int lasting_resume(const struct job *job, const struct job_front *front, struct result *result);

/* For a sandbox that has passed the ceilings, and the front's count of memory. */
int lasting_resume_admitted(const struct plan *plan, bool cold, const struct job_front *front,
                            struct result *result);

/* Before any use of the plan's sandbox, if it has one: resumes it if need be, and keeps it from
 * pausing by itself until the plan is freed. */
int lasting_wake(const struct plan *plan, const struct job *job, const struct job_front *front,
                 struct result *result);

/* From now on it lives for `left_ns`, even if that is less than before, or if it stays idle. */
int lasting_extend(const struct job *job, int64_t left_ns, const struct job_front *front,
                   struct result *result);
