#include "guest/init/job.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "guest/init/feeder.h"
#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* Far more than a pipe holds. It ends the draining if a process outside the job keeps writing. */
#define MAX_LEFT_IN_PIPE (16 * MIB)

/* A write can fail for lack of space while a few blocks are still free. */
#define NEARLY_NO_SPACE (256 * KIB)

/* The standard streams come first, under their own numbers. */
enum {
    WATCH_HOST = STREAM_COUNT,
    WATCH_EXITS,
    WATCH_ANSWER,
    WATCH_COUNT
};

struct running_job {
    struct channel *channel;
    struct process *process;
    const struct frame_start *start;
    struct feeder feeder;
    enum exit_cause killed_for; /* 0 unless the agent has killed it */
    int64_t next_cpu_check_ns;
    struct kept *kept;  /* if the job is a call to the kept interpreter */
    int64_t kill_at_ns; /* if that call has been interrupted */
};

static void kill_for(struct running_job *job, enum exit_cause cause)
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
static int enforce_interrupt(struct running_job *job)
{
    if (job->kill_at_ns != 0 && monotonic_ns() >= job->kill_at_ns) {
        job->kill_at_ns = 0;
        process_kill(job->process);
    }
    return job->kill_at_ns != 0 ? poll_timeout_until(job->kill_at_ns) : -1;
}

static bool was_answered(const struct running_job *job)
{
    return job->kept && !job->kept->in_call;
}

static int64_t cpu_used_ns(const struct running_job *job)
{
    return group_cpu_ns(&job->process->group) - job->process->spent_cpu_ns;
}

static int cpu_count(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
}

/* Returns a timeout for poll: the soonest that the job could use up what it has left. */
static int enforce_cpu_time(struct running_job *job)
{
    if (job->start->cpu_time_ns <= 0 || job->killed_for != 0)
        return -1;
    int64_t now_ns = monotonic_ns();
    if (now_ns >= job->next_cpu_check_ns) {
        int64_t left_ns = job->start->cpu_time_ns - cpu_used_ns(job);
        if (left_ns <= 0) {
            kill_for(job, EXIT_CPU_LIMIT);
            return -1;
        }
        job->next_cpu_check_ns = now_ns + MIN(left_ns / cpu_count(), 3600 * NS_PER_SECOND);
    }
    return poll_timeout_until(job->next_cpu_check_ns);
}

static int obey(struct running_job *job, const struct frame *frame)
{
    struct frame_window window;
    switch (frame->type) {
    case FRAME_STDIN:
        return feeder_add(&job->feeder, frame->payload, frame->size);
    case FRAME_STDIN_END:
        feeder_end(&job->feeder);
        return 0;
    case FRAME_KILL:
        kill_for(job, EXIT_KILLED);
        return 0;
    case FRAME_RESIZE:
        frame_read(frame, &window, sizeof window);
        process_resize(job->process, &window);
        return 0;
    default:
        return -EPROTO;
    }
}

static int obey_received(struct running_job *job)
{
    struct frame frame;
    int found;
    while ((found = channel_next(job->channel, &frame)) > 0)
        TRY(obey(job, &frame));
    return found;
}

static int receive(struct running_job *job)
{
    ssize_t received = channel_receive(job->channel);
    if (received == 0)
        return -ECONNRESET;
    return received > 0 || received == -EAGAIN ? obey_received(job) : (int)received;
}

/* Queues one read's worth of an output stream, and returns its size. */
static ssize_t forward(struct running_job *job, int stream)
{
    int *fd = &job->process->ends[stream];
    if (*fd < 0)
        return 0;
    uint8_t *payload = channel_reserve(job->channel, STREAM_CHUNK);
    if (!payload)
        return -ENOMEM;
    ssize_t size = read(*fd, payload, STREAM_CHUNK);
    if (size > 0)
        channel_commit(job->channel, stream == STDOUT_FILENO ? FRAME_STDOUT : FRAME_STDERR,
                       (size_t)size);
    else if (size == 0 || errno != EAGAIN)
        close_fd(fd);
    return MAX(size, 0);
}

static int enforce_limits(struct running_job *job)
{
    int cpu_timeout = enforce_cpu_time(job);
    int kill_timeout = enforce_interrupt(job);
    int memory_timeout = group_watch(&job->process->group);
    /* As unsigned, the -1 of no timeout is the longest. */
    return (int)MIN(MIN((unsigned)cpu_timeout, (unsigned)kill_timeout), (unsigned)memory_timeout);
}

/* While the host is slow, output waits in the pipes, and the host's frames are still read. */
static int wait_for_events(struct running_job *job, struct pollfd watched[WATCH_COUNT])
{
    const int *ends = job->process->ends;
    size_t unsent = channel_unsent(job->channel);
    watched[STDIN_FILENO] =
        (struct pollfd){.fd = job->feeder.held > 0 ? ends[STDIN_FILENO] : -1, .events = POLLOUT};
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        watched[stream] =
            (struct pollfd){.fd = unsent < STREAM_CHUNK ? ends[stream] : -1, .events = POLLIN};
    watched[WATCH_HOST] =
        (struct pollfd){.fd = job->channel->fd, .events = unsent > 0 ? POLLIN | POLLOUT : POLLIN};
    watched[WATCH_EXITS] = (struct pollfd){.fd = job->process->exits, .events = POLLIN};
    watched[WATCH_ANSWER] =
        (struct pollfd){.fd = job->kept ? job->kept->socket : -1, .events = POLLIN};
    return poll(watched, WATCH_COUNT, enforce_limits(job)) < 0 && errno != EINTR ? -errno : 0;
}

static int relay_until_exit(struct running_job *job)
{
    if (job->start->flags & START_NO_STDIN)
        feeder_end(&job->feeder);
    TRY(obey_received(job));
    for (;;) {
        struct pollfd watched[WATCH_COUNT];
        TRY(feeder_acknowledge(&job->feeder, job->channel));
        TRY(channel_send(job->channel));
        TRY(wait_for_events(job, watched));
        if (watched[WATCH_EXITS].revents && process_reap(job->process))
            return 0;
        if (watched[WATCH_ANSWER].revents && kept_take_answer(job->kept))
            return 0;
        if (watched[STDIN_FILENO].revents)
            feeder_write(&job->feeder, watched[STDIN_FILENO].revents & (POLLHUP | POLLERR));
        if (watched[WATCH_HOST].revents & ~POLLOUT)
            TRY(receive(job));
        for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
            if (watched[stream].revents)
                TRY(forward(job, stream));
    }
}

static int drain(struct running_job *job, int stream)
{
    /* What comes after this moment from a process that runs on is not the job's output. */
    const struct process *process = job->process;
    int waiting = MAX_LEFT_IN_PIPE;
    if (process->lingers && !process->on_terminal)
        ioctl(process->ends[stream], FIONREAD, &waiting);
    for (uint64_t total = 0; total < (uint64_t)waiting;) {
        ssize_t size = forward(job, stream);
        if (size <= 0)
            return (int)size;
        TRY(stream_relieve(job->channel));
        total += (uint64_t)size;
    }
    return 0;
}

static bool disk_is_full(void)
{
    struct statfs disk;
    return statfs("/", &disk) == 0 &&
           (disk.f_bavail * (uint64_t)disk.f_bsize < NEARLY_NO_SPACE || disk.f_ffree == 0);
}

static struct frame_exit describe_exit(const struct running_job *job, int64_t wall_ns)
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
    if ((status != 0 || group->hosted) && figures.ran_out_of_memory)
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

int job_attend(struct channel *channel, struct process *process, struct kept *kept,
               const struct frame_start *start, int64_t started_ns)
{
    struct running_job job = {.channel = channel,
                              .process = process,
                              .start = start,
                              .feeder = {.process = process},
                              .kept = kept};
    int status = relay_until_exit(&job);
    feeder_free(&job.feeder);
    TRY(status);
    int64_t wall_ns = monotonic_ns() - started_ns;
    process->lingers = kept ? was_answered(&job)
                            : (start->flags & START_LASTING) && job.killed_for == 0 &&
                                  group_has_processes(&process->group) &&
                                  !was_stopped(describe_exit(&job, wall_ns).cause);
    process->lingering_cpu_ns = start->flags & START_BOUNDS_LEFTOVERS ? start->cpu_time_ns : 0;
    if (!process->lingers)
        group_empty(&process->group);
    TRY(drain(&job, STDOUT_FILENO));
    TRY(drain(&job, STDERR_FILENO));
    struct frame_exit report = describe_exit(&job, wall_ns);
    return channel_queue(channel, FRAME_EXIT, &report, sizeof report);
}
