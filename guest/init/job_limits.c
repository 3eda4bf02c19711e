#include "guest/init/job_limits.h"

#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* Far more than a pipe holds. It ends the draining if a process outside the job keeps writing. */
#define MAX_LEFT_IN_PIPE (16 * MIB)

/* A write can fail for lack of space while a few blocks are still free. */
#define NEARLY_NO_SPACE (256 * KIB)

void job_kill_for(struct job_limits *job, enum exit_cause cause)
{
    if (job->killed_for != 0)
        return;
    job->killed_for = cause;
    if (job->kept) {
        kept_interrupt(job->kept);
        job->kill_at_ns = monotonic_ns() + KEPT_GRACE_NS;
    } else {
        process_kill(job->process);
    }
}

/* Returns a timeout for poll. */
static int enforce_interrupt(struct job_limits *job)
{
    if (job->kill_at_ns != 0 && monotonic_ns() >= job->kill_at_ns) {
        job->kill_at_ns = 0;
        process_kill(job->process);
    }
    return job->kill_at_ns != 0 ? poll_timeout_until(job->kill_at_ns) : -1;
}

static bool was_answered(const struct job_limits *job)
{
    return job->kept && !job->kept->in_call;
}

static int64_t cpu_used_ns(const struct job_limits *job)
{
    return group_cpu_ns(&job->process->group) - job->process->spent_cpu_ns;
}

static int cpu_count(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
}

/* Returns a timeout for poll: the soonest that the job could use up what it has left. */
static int enforce_cpu_time(struct job_limits *job)
{
    if (job->start->cpu_time_ns <= 0 || job->killed_for != 0)
        return -1;
    int64_t now_ns = monotonic_ns();
    if (now_ns >= job->next_cpu_check_ns) {
        int64_t left_ns = job->start->cpu_time_ns - cpu_used_ns(job);
        if (left_ns <= 0) {
            job_kill_for(job, EXIT_CPU_LIMIT);
            return -1;
        }
        job->next_cpu_check_ns = now_ns + MIN(left_ns / cpu_count(), 3600 * NS_PER_SECOND);
    }
    return poll_timeout_until(job->next_cpu_check_ns);
}

int job_enforce_limits(struct job_limits *job)
{
    int cpu_timeout = enforce_cpu_time(job);
    int kill_timeout = enforce_interrupt(job);
    int memory_timeout = group_watch(&job->process->group);
    /* As unsigned, the -1 of no timeout is the longest. */
    return (int)MIN(MIN((unsigned)cpu_timeout, (unsigned)kill_timeout), (unsigned)memory_timeout);
}

static bool disk_is_full(void)
{
    struct statfs disk;
    return statfs("/", &disk) == 0 &&
           (disk.f_bavail * (uint64_t)disk.f_bsize < NEARLY_NO_SPACE || disk.f_ffree == 0);
}

struct frame_exit job_describe_exit(const struct job_limits *job, int64_t wall_ns)
{
    const struct group *group = &job->process->group;
    struct group_report figures = group_report(group);
    int status = job->process->wait_status;
    struct frame_exit report = {
        .cause = WIFSIGNALED(status) ? EXIT_SIGNALED : EXIT_EXITED,
        .code = (uint32_t)(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status)),
        .wall_ns = wall_ns,
        .cpu_ns = cpu_used_ns(job),
        .peak_memory_bytes = figures.peak_memory_bytes,
        .flags =
            (figures.ran_out_of_pids ? EXIT_HIT_PIDS : 0) | (disk_is_full() ? EXIT_HIT_DISK : 0),
    };
    if (was_answered(job))
        report.flags |= EXIT_STILL_KEPT;
    /* An interrupted call may end in any way. */
    bool was_killed = job->kept || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    /* Outside a VM, the first process may end before the agent sees that another was killed. */
    bool fell_with_others = status != 0 || group->hosted;
    /* A container outlives the loss of any process but its first, and keeps its own exit code. */
    if (figures.ran_out_of_memory &&
        (job->process->container_action ? was_killed : fell_with_others))
        report.cause = EXIT_OUT_OF_MEMORY;
    else if (was_killed && job->killed_for != 0)
        report.cause = job->killed_for;
    /* The verdict must not depend on whether the agent looked in time. */
    else if (job->start->cpu_time_ns > 0 && report.cpu_ns > job->start->cpu_time_ns)
        report.cause = EXIT_CPU_LIMIT;
    return report;
}

static bool was_stopped(enum exit_cause cause)
{
    return cause != EXIT_EXITED && cause != EXIT_SIGNALED;
}

void job_conclude(struct job_limits *job, int64_t wall_ns)
{
    struct process *process = job->process;
    const struct frame_start *start = job->start;
    process->lingers = job->kept ? was_answered(job)
                                 : (start->flags & START_LASTING) && job->killed_for == 0 &&
                                       group_has_processes(&process->group) &&
                                       !was_stopped(job_describe_exit(job, wall_ns).cause);
    process->lingering_cpu_ns = start->flags & START_BOUNDS_LEFTOVERS ? start->cpu_time_ns : 0;
    if (!process->lingers)
        group_empty(&process->group);
}

size_t job_output_left(const struct process *process, int stream)
{
    /* What comes after this moment from a process that runs on is not the job's output. */
    int waiting = MAX_LEFT_IN_PIPE;
    if (process->lingers && !process->on_terminal)
        ioctl(process->ends[stream], FIONREAD, &waiting);
    return (size_t)waiting;
}
