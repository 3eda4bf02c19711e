/* The part of a policy that does not look at a job's content. It fails through `result`. */
#pragma once

#include "mayfly/plan/timeouts.h"
#include "mayfly/policy/policy.h"

/* Whether the host serves the job's tenant at the plan's level. */
int policy_admit_tenant(const struct policy *policy, const struct job *job, const struct plan *plan,
                        struct result *result);

/* That, and the ceilings. What the job asks for above one is denied, and a default is lowered in
 * `plan`. The job's own limits gain those that its level must now enforce or refuse.
 * `timeouts` are those asked for a new lasting sandbox, else NULL. */
int policy_admit(const struct policy *policy, struct job *job, const struct timeouts *timeouts,
                 struct plan *plan, struct result *result);
