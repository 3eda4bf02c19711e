#include "mayfly/agent/ending.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "vmm/base/units.h"

#define LAST_SIGNAL 64

bool ending_report_is_possible(const struct task_ending *ending, const struct limits *limits)
{
    const struct frame_exit *report = &ending->report;
    if (report->wall_ns < 0 || report->cpu_ns < 0 || report->peak_memory_bytes > INT64_MAX)
        return false;
    switch (report->cause) {
    case EXIT_EXITED:
        return report->code <= UINT8_MAX;
    case EXIT_SIGNALED:
        return report->code >= 1 && report->code <= LAST_SIGNAL;
    case EXIT_KILLED:
        return ending->stop != STOP_NONE;
    case EXIT_CPU_LIMIT:
        return limits->cpu_time_ns > 0;
    default:
        return report->cause == EXIT_OUT_OF_MEMORY;
    }
}

static enum stop_reason reason_that_counts(const struct task_ending *ending,
                                           const struct limits *limits)
{
    const struct frame_exit *report = &ending->report;
    if (!ending->reported || (ending->stop != STOP_NONE && ending->stop != STOP_TIMEOUT))
        return ending->stop;
    if (report->cause == EXIT_KILLED || report->wall_ns > limits->timeout_ns)
        return STOP_TIMEOUT;
    /* A job that ended in time is not to blame for a caller who was slow to read. */
    if (ending->stop == STOP_TIMEOUT && !ending->caller_was_behind)
        return STOP_TIMEOUT;
    bool past_cpu_time = limits->cpu_time_ns > 0 && report->cpu_ns > limits->cpu_time_ns;
    return report->cause == EXIT_CPU_LIMIT || past_cpu_time ? STOP_CPU_LIMIT : STOP_NONE;
}

static void judge_stop(enum stop_reason reason, const struct limits *limits, struct result *result)
{
    if (reason == STOP_TIMEOUT)
        result_fail(result, VERDICT_TIMEOUT, "the job ran past its time limit of %s (--timeout)",
                    format_duration(limits->timeout_ns).text);
    else if (reason == STOP_CPU_LIMIT)
        result_fail(result, VERDICT_CPU_LIMIT, "the job used up its %s of CPU time (--cpu-time)",
                    format_duration(limits->cpu_time_ns).text);
    else
        result_fail(result, VERDICT_CANCELLED, "the job was cancelled");
}

void ending_judge_own_end(const struct frame_exit *report, struct result *result)
{
    int code = (int)report->code;
    if (report->cause == EXIT_SIGNALED) {
        result->signal = code;
        if (sigabbrev_np(code))
            result_fail(result, VERDICT_SIGNALED, "the job was ended by SIG%s (%s)",
                        sigabbrev_np(code), sigdescr_np(code));
        else
            result_fail(result, VERDICT_SIGNALED, "the job was ended by signal %d", code);
    } else {
        result->verdict = code == 0 ? VERDICT_OK : VERDICT_FAILED;
        result->message.text[0] = '\0';
        result->exited = true;
        result->exit_code = code;
    }
}

static void judge_report(const struct frame_exit *report, const struct limits *limits,
                         struct result *result)
{
    if (report->cause == EXIT_OUT_OF_MEMORY)
        result_fail(result, VERDICT_OUT_OF_MEMORY,
                    "the job was killed at its memory limit of %s (--memory)",
                    format_size(limits->memory_bytes).text);
    else
        ending_judge_own_end(report, result);
}

void ending_judge(const struct task_ending *ending, const struct limits *limits,
                  const struct streams *streams, struct result *result)
{
    result->wall_ns = ending->host_wall_ns;
    if (ending->reported) {
        result->wall_ns = MIN(ending->report.wall_ns, ending->host_wall_ns);
        result->cpu_ns = ending->report.cpu_ns;
        result->peak_memory_bytes = ending->report.peak_memory_bytes;
        result->hit_pids = ending->report.flags & EXIT_HIT_PIDS;
        result->hit_disk = ending->report.flags & EXIT_HIT_DISK;
        result->variables_survived = ending->report.flags & EXIT_STILL_KEPT;
    }
    enum stop_reason reason = reason_that_counts(ending, limits);
    if (reason == STOP_NONE && ending->reported)
        judge_report(&ending->report, limits, result);
    else if (reason == STOP_OUTPUT_LIMIT || reason == STOP_STREAM_BROKEN)
        streams_judge(streams, result);
    else if (reason != STOP_NONE)
        judge_stop(reason, limits, result);
}
