/* The ceilings that are numbers. A request above one is refused, and a default is lowered to it. */
#pragma once

#include "mayfly/plan/timeouts.h"
#include "mayfly/policy/ceiling_check.h"

/* Limits, cases and lifetime. `timeouts` are those asked for a new lasting sandbox, else NULL. */
int bounds_check(const struct ceiling_check *check, const struct timeouts *timeouts);
int bounds_check_traffic(const struct ceiling_check *check);

/* Lowers the defaults, for which plan_make_limits is plan enough. */
void policy_lower_defaults(const struct policy *policy, struct job *job, struct plan *plan);

/* Applies the ceilings of a front, in which 0 is none. A job that asks for more is `invalid`,
 * and what it only inherits from its sandbox or snapshot is lowered. A compiler keeps its limits.
 */
int front_admit(const struct limits *max, const struct job *job, struct plan *plan,
                struct result *result);

/* The caps on the job's network, or on that of its lasting sandbox, with the defaults filled in. */
struct network_caps policy_traffic_caps(const struct job *job, const struct plan *plan);
