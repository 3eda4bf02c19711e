#include "guest/init/job.h"

#include <poll.h>

#include "guest/init/feeder.h"
#include "guest/init/job_limits.h"
#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* The standard streams come first, under their own numbers. */
enum {
    WATCH_HOST = STREAM_COUNT,
    WATCH_EXITS,
    WATCH_ANSWER,
    WATCH_COUNT
};

struct running_job {
    struct channel *channel;
    struct job_limits limits;
    struct feeder feeder;
};

static int obey(struct running_job *job, const struct frame *frame)
{
    struct frame_window window;
    struct frame_signal signal;
    struct frame_hang_up hang_up;
    switch (frame->type) {
    case FRAME_STDIN:
        return feeder_add(&job->feeder, frame->payload, frame->size);
    case FRAME_STDIN_END:
        feeder_end(&job->feeder);
        return 0;
    case FRAME_KILL:
        job_kill_for(&job->limits, EXIT_KILLED);
        return 0;
    case FRAME_HANG_UP:
        frame_read(frame, &hang_up, sizeof hang_up);
        close_fd(&job->limits.process->ends[hang_up.is_stderr ? STDERR_FILENO : STDOUT_FILENO]);
        return 0;
    case FRAME_SIGNAL:
        frame_read(frame, &signal, sizeof signal);
        process_signal(job->limits.process, &signal);
        return 0;
    case FRAME_RESIZE:
        frame_read(frame, &window, sizeof window);
        process_resize(job->limits.process, &window);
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
    int *fd = &job->limits.process->ends[stream];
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

/* While the host is slow, output waits in the pipes, and the host's frames are still read. */
static int wait_for_events(struct running_job *job, struct pollfd watched[WATCH_COUNT])
{
    const int *ends = job->limits.process->ends;
    size_t unsent = channel_unsent(job->channel);
    watched[STDIN_FILENO] =
        (struct pollfd){.fd = job->feeder.held > 0 ? ends[STDIN_FILENO] : -1, .events = POLLOUT};
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        watched[stream] =
            (struct pollfd){.fd = unsent < STREAM_CHUNK ? ends[stream] : -1, .events = POLLIN};
    watched[WATCH_HOST] =
        (struct pollfd){.fd = job->channel->fd, .events = unsent > 0 ? POLLIN | POLLOUT : POLLIN};
    watched[WATCH_EXITS] = (struct pollfd){.fd = job->limits.process->exits, .events = POLLIN};
    watched[WATCH_ANSWER] =
        (struct pollfd){.fd = job->limits.kept ? job->limits.kept->socket : -1, .events = POLLIN};
    return poll(watched, WATCH_COUNT, job_enforce_limits(&job->limits)) < 0 && errno != EINTR
               ? -errno
               : 0;
}

static int relay_until_exit(struct running_job *job)
{
    if (job->limits.start->flags & START_NO_STDIN)
        feeder_end(&job->feeder);
    TRY(obey_received(job));
    for (;;) {
        struct pollfd watched[WATCH_COUNT];
        TRY(feeder_acknowledge(&job->feeder, job->channel));
        TRY(channel_send(job->channel));
        TRY(wait_for_events(job, watched));
        if (watched[WATCH_EXITS].revents && process_reap(job->limits.process))
            return 0;
        if (watched[WATCH_ANSWER].revents && kept_take_answer(job->limits.kept))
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
    for (uint64_t total = 0, left = job_output_left(job->limits.process, stream); total < left;) {
        ssize_t size = forward(job, stream);
        if (size <= 0)
            return (int)size;
        TRY(stream_relieve(job->channel));
        total += (uint64_t)size;
    }
    return 0;
}

int job_attend(struct channel *channel, struct process *process, struct kept *kept,
               const struct runner *runner, const struct frame_start *start, int64_t started_ns)
{
    struct running_job job = {.channel = channel,
                              .limits = {.process = process, .start = start, .kept = kept},
                              .feeder = {.process = process}};
    int status = relay_until_exit(&job);
    feeder_free(&job.feeder);
    TRY(status);

    int64_t wall_ns = monotonic_ns() - started_ns;
    job_conclude(&job.limits, wall_ns);
    TRY(drain(&job, STDOUT_FILENO));
    TRY(drain(&job, STDERR_FILENO));
    if (kept && (start->flags & START_SEND_CELL))
        TRY(kept_send_cell(kept, channel));
    uint64_t peak = kept ? 0 : process->peak_rss_bytes;
    struct frame_job_exit report = {job_describe_exit(&job.limits, wall_ns),
                                    peak - MIN(runner_unused_bytes(runner), peak)};
    return channel_queue(channel, FRAME_EXIT, &report, sizeof report);
}
