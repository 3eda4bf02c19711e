/* Runs a job at its level, and once more at the level's stronger fallback, if it has one and the
 * job failed after a system call that the first sandbox lacks. */
#pragma once

#include "mayfly/job/job.h"
#include "mayfly/run/attempt.h"

/* Stands in for attempt_run. On return `attempt` is the final one, and nothing of an earlier one is
 * left in its streams or in `result`. */
void fallback_run(struct attempt *attempt, const struct job *job, struct result *result);
