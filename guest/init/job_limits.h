/* Holds a running job to its limits, and tells how it ended, whoever takes its output. */
#pragma once

#include "guest/init/kept.h"

/* The caller sets the first group, and leaves the rest as zeros. */
struct job_limits {
    struct process *process;
    const struct frame_start *start;
    struct kept *kept; /* if the job is a call to a kept interpreter */

    enum exit_cause killed_for; /* 0 unless the agent has killed it */
    int64_t next_cpu_check_ns;
    int64_t kill_at_ns; /* if that call has been interrupted */
};

/* The first cause stands. */
void job_kill_for(struct job_limits *job, enum exit_cause cause);

/* Returns a timeout for poll, after which it is to be called again. */
int job_enforce_limits(struct job_limits *job);

/* Once the first process or the call has ended: kills the rest, unless that `lingers`. */
void job_conclude(struct job_limits *job, int64_t wall_ns);

/* Then: the most that is still to be read from an output stream, and the report. */
size_t job_output_left(const struct process *process, int stream);
struct frame_exit job_describe_exit(const struct job_limits *job, int64_t wall_ns);
