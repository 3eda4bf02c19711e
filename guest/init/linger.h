/* What a job of a lasting sandbox leaves running. */
#pragma once

#include "guest/init/process.h"
#include "vmm/base/io.h"

#define LINGER_CPU_LOOK_NS (500 * NS_PER_MS)

/* For when the job has been reported: makes its processes the last to go when memory runs out. */
void linger_begin(const struct process *process);

/* Whether they have used up what their job left of its CPU time, if that bounds them. */
bool linger_is_past_cpu_time(const struct process *process);

/* Discards their output, so that they neither block nor die of SIGPIPE, until all have ended. They
 * are killed at `deadline_ns` on the monotonic clock, unless that is 0, and once they are past
 * their CPU time. */
void linger_until_end(struct process *process, int64_t deadline_ns);
