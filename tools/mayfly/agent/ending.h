/* Turns what the host saw and what the agent says into a verdict. The host's word comes first. */
#pragma once

#include "guest/protocol/frames.h"
#include "mayfly/agent/streams.h"
#include "mayfly/job/limits.h"
#include "mayfly/job/result.h"

/* Why the host told the agent to kill the job. */
enum stop_reason {
    STOP_NONE,
    STOP_TIMEOUT,
    STOP_CPU_LIMIT,
    STOP_OUTPUT_LIMIT,
    STOP_STREAM_BROKEN,
    STOP_CANCELLED,
};

struct task_ending {
    enum stop_reason stop;
    bool caller_was_behind; /* at the stop, so a report could have been waiting behind output */
    bool reported;
    struct frame_exit report;
    int64_t host_wall_ns;
};

bool ending_report_is_possible(const struct task_ending *ending, const struct limits *limits);

/* For EXIT_EXITED and EXIT_SIGNALED. */
void ending_judge_own_end(const struct frame_exit *report, struct result *result);

/* With neither a stop nor a report, the result keeps the verdict that the link's failure gave it.
 */
void ending_judge(const struct task_ending *ending, const struct limits *limits,
                  const struct streams *streams, struct result *result);
