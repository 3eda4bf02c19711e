/* The one path that every job takes, from a parsed job to its result. */
#pragma once

#include "mayfly/run/front.h"

/* Blocks until the job has ended and its sandbox is killed, and always leaves a verdict in the
 * empty `result`. Several threads may run jobs at once. SIGPIPE must be ignored. */
void job_run(const struct job *job, const struct job_front *front, struct result *result);
