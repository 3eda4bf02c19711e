/* Attends a running job: moves its bytes, holds it to its CPU time, and reports how it ended. */
#pragma once

#include "guest/init/kept.h"
#include "guest/init/runner.h"
#include "guest/protocol/channel.h"

/* Returns once every process of the job is dead or `lingers`, with EXIT as the last frame in the
 * queue. The job began at `started_ns` on the monotonic clock. On failure the job may still be
 * running. `kept` is NULL unless the job is a call to it, and `process` is then its own. */
int job_attend(struct channel *channel, struct process *process, struct kept *kept,
               const struct runner *runner, const struct frame_start *start, int64_t started_ns);
