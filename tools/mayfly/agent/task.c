#include "mayfly/agent/task.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "guest/protocol/container.h"
#include "mayfly/agent/ending.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* How long an agent gets to kill the job and deliver what it wrote. */
#define STOP_GRACE_NS (4 * NS_PER_SECOND)

/* While a job is being stopped, output is taken even if the caller is not reading, so that the
 * sandbox can go. This is more than an honest guest's pipes and sockets hold. */
#define MAX_HELD_WHILE_STOPPING (8 * MIB)

#define CPU_CHECK_NS NS_PER_SECOND

struct running {
    const struct task *task;
    struct link *link;
    struct streams *streams;
    struct task_ending ending;
    int64_t started_ns;
    int64_t deadline_ns; /* the job's, and once it is being stopped, the agent's */
    int64_t cpu_at_start_ns;
    int64_t cpu_check_ns;
    size_t unacknowledged;
    bool cell_is_broken;
};

int task_describe(const struct task *task, struct link *link)
{
    TRY(link_send_text(link, FRAME_USER, task->user));
    TRY(link_send_text(link, FRAME_WORKDIR, task->workdir));
    for (size_t i = 0; i < task->argv.count; i++)
        TRY(link_send_text(link, FRAME_ARG, task->argv.items[i]));
    for (size_t i = 0; i < task->env.count; i++)
        TRY(link_send_text(link, FRAME_ENV, task->env.items[i]));
    if (task->memory_variable) {
        char assignment[64];
        snprintf(assignment, sizeof assignment, "%s=%ju", task->memory_variable,
                 (uintmax_t)task->limits.memory_bytes);
        TRY(link_send_text(link, FRAME_ENV, assignment));
    }
    if (task->lacks_out && link->agent_version >= PROTOCOL_JUDGING)
        TRY(link_send(link, FRAME_NO_OUT, NULL, 0));
    for (size_t i = 0; i < ARRAY_LENGTH(task->temporary_files) && task->temporary_files[i]; i++)
        TRY(link_send_text(link, FRAME_TEMPORARY, task->temporary_files[i]));
    return 0;
}

static bool is_stopping(const struct running *running)
{
    return running->ending.stop != STOP_NONE;
}

static bool caller_is_behind(const struct running *running)
{
    size_t held = streams_held(running->streams);
    return is_stopping(running) ? held > MAX_HELD_WHILE_STOPPING : held > 0;
}

/* The first reason stands. */
static void stop(struct running *running, enum stop_reason reason)
{
    if (is_stopping(running))
        return;
    running->ending.caller_was_behind = caller_is_behind(running);
    running->ending.stop = reason;
    const struct task_control *control = running->task->control;
    running->deadline_ns =
        monotonic_ns() +
        (control && control->is_suspended && *control->is_suspended ? 0 : STOP_GRACE_NS);
    /* If this cannot be queued, the grace runs out and the sandbox is destroyed. */
    channel_queue(&running->link->channel, FRAME_KILL, NULL, 0);
}

static void note_streams(struct running *running, enum streams_state state)
{
    for (uint32_t i = 0; state == STREAMS_BROKEN && running->task->control && i < 2; i++)
        if (streams_abandon(running->streams, (int)i) &&
            channel_queue(&running->link->channel, FRAME_HANG_UP, &(struct frame_hang_up){i},
                          sizeof(struct frame_hang_up)) == 0)
            return;
    if (state == STREAMS_PAST_LIMIT)
        stop(running, STOP_OUTPUT_LIMIT);
    else if (state == STREAMS_BROKEN)
        stop(running, STOP_STREAM_BROKEN);
}

/* What passes the limit is dropped. That changes no verdict, since the job did not ask to send it.
 */
static int take_cell(struct running *running, const struct frame *frame)
{
    struct link *link = running->link;
    struct blob *cell = &link->result->cell;
    if (!(running->task->flags & START_SEND_CELL) || frame->size == 0)
        return link_violation(link, "a frame out of turn");
    size_t size = MIN(frame->size, limits_bytes_out(&running->task->limits, true) - cell->size);
    link->result->truncated |= size < frame->size;
    if (size > 0 && !running->cell_is_broken)
        running->cell_is_broken = blob_append(cell, link->room, frame->payload, size) < 0;
    link->result->truncated |= running->cell_is_broken;
    return 0;
}

/* Returns 1 for the frame that ends the task. */
static int handle_frame(struct running *running, const struct frame *frame)
{
    struct frame_ack ack;
    struct frame_job_exit whole;
    switch (frame->type) {
    case FRAME_STDOUT:
    case FRAME_STDERR:
        if (frame->size == 0)
            return link_violation(running->link, "empty output");
        note_streams(running, streams_put(running->streams, frame->type == FRAME_STDERR,
                                          frame->payload, frame->size));
        return 0;
    case FRAME_STDIN_ACK:
        frame_read(frame, &ack, sizeof ack);
        if (ack.bytes == 0 || ack.bytes > running->unacknowledged)
            return link_violation(running->link, "a receipt for input that it was not given");
        running->unacknowledged -= ack.bytes;
        return 0;
    case FRAME_CELL:
        return take_cell(running, frame);
    case FRAME_EXIT:
        frame_read(frame, &whole, sizeof whole);
        running->ending.report = whole.exit;
        running->link->result->peak_rss_bytes = MIN(whole.peak_rss_bytes, INT64_MAX);
        if (!ending_report_is_possible(&running->ending, &running->task->limits))
            return link_violation(running->link, "an impossible result");
        running->ending.reported = true;
        return 1;
    default:
        return link_violation(running->link, "a frame out of turn");
    }
}

static int handle_frames(struct running *running)
{
    int status = 0;
    while (status == 0 && !caller_is_behind(running)) {
        struct frame frame;
        int taken = link_take(running->link, &frame);
        if (taken <= 0)
            return taken;
        status = handle_frame(running, &frame);
    }
    return status;
}

static int64_t sandbox_cpu_ns(const struct running *running)
{
    const struct link_peer *peer = &running->link->peer;
    return peer->cpu_ns(peer->context);
}

static void check_cpu(struct running *running, int64_t now)
{
    if (now < running->cpu_check_ns)
        return;
    running->cpu_check_ns = now + CPU_CHECK_NS;
    int64_t used = sandbox_cpu_ns(running) - running->cpu_at_start_ns;
    if (used > CPU_BACKSTOP_NS(running->task->limits.cpu_time_ns))
        stop(running, STOP_CPU_LIMIT);
}

static size_t input_room(const struct running *running)
{
    if (is_stopping(running) || running->streams->input_ended || running->link->peer_deaf ||
        channel_unsent(&running->link->channel) > 0)
        return 0;
    return MIN(STDIN_WINDOW - running->unacknowledged, FRAME_MAX_PAYLOAD);
}

static int pass_input(struct running *running)
{
    struct channel *channel = &running->link->channel;
    size_t room = input_room(running);
    if (room == 0)
        return 0;
    uint8_t *payload = channel_reserve(channel, room);
    if (!payload)
        return result_blame(running->link->result, VERDICT_ERROR, -ENOMEM);
    size_t size = streams_take_input(running->streams, payload, room);
    if (size > 0)
        channel_commit(channel, FRAME_STDIN, size);
    running->unacknowledged += size;
    if (!running->streams->input_ended)
        return 0;
    return result_blame(running->link->result, VERDICT_ERROR,
                        channel_queue(channel, FRAME_STDIN_END, NULL, 0));
}

static struct frame_window window_of(struct terminal *terminal)
{
    struct winsize size = terminal_size(terminal);
    return (struct frame_window){.rows = size.ws_row, .columns = size.ws_col};
}

static int pass_window(struct running *running)
{
    struct frame_window window = window_of(&running->streams->terminal);
    return result_blame(
        running->link->result, VERDICT_ERROR,
        channel_queue(&running->link->channel, FRAME_RESIZE, &window, sizeof window));
}

/* Signals wait while the agent takes nothing, so that they cannot grow the queue. */
static int signals_to_watch(const struct running *running)
{
    const struct task_control *control = running->task->control;
    bool has_room = channel_unsent(&running->link->channel) < 2 * FRAME_MAX_PAYLOAD;
    return control && has_room && !is_stopping(running) ? control->signal_fd : -1;
}

static int pass_signal(struct running *running)
{
    struct frame_signal signal;
    const struct task_control *control = running->task->control;
    if (!control || read(control->signal_fd, &signal, sizeof signal) != sizeof signal) {
        stop(running, STOP_CANCELLED);
        return 0;
    }
    return result_blame(
        running->link->result, VERDICT_ERROR,
        channel_queue(&running->link->channel, FRAME_SIGNAL, &signal, sizeof signal));
}

static int wait_and_move(struct running *running)
{
    struct link *link = running->link;
    struct streams *streams = running->streams;
    link_flush(link);
    bool listening = !caller_is_behind(running);
    short events = (listening ? POLLIN : 0) | (channel_unsent(&link->channel) ? POLLOUT : 0);
    bool wants_input = input_room(running) > 0;
    bool input_at_hand = wants_input && streams_input_at_hand(streams);
    enum {
        AGENT,
        CANCEL,
        INPUT,
        RESIZE,
        SIGNAL,
        OUTPUT
    };
    struct pollfd fds[OUTPUT + 2] = {
        [AGENT] = {.fd = events ? link->channel.fd : -1, .events = events},
        [CANCEL] = {.fd = link->cancel_fd, .events = POLLIN},
        [INPUT] = {.fd = wants_input ? streams->input_fd : -1, .events = POLLIN},
        [RESIZE] = {.fd = streams->terminal.is_open ? streams->terminal.resize_fd : -1,
                    .events = POLLIN},
        [SIGNAL] = {.fd = signals_to_watch(running), .events = POLLIN},
    };
    streams_watch_output(streams, &fds[OUTPUT]);
    int64_t wake_ns = MIN(running->deadline_ns, running->cpu_check_ns);
    poll(fds, ARRAY_LENGTH(fds), input_at_hand ? 0 : poll_timeout_until(wake_ns));

    if (fds[CANCEL].revents) {
        link->cancel_fd = -1;
        stop(running, STOP_CANCELLED);
    }
    if (fds[OUTPUT].revents || fds[OUTPUT + 1].revents)
        note_streams(running, streams_move_output(streams, &fds[OUTPUT]));
    if (fds[RESIZE].revents)
        TRY(pass_window(running));
    if (fds[SIGNAL].revents)
        TRY(pass_signal(running));
    if (input_at_hand || fds[INPUT].revents)
        TRY(pass_input(running));
    return listening && (fds[AGENT].revents & ~POLLOUT) ? link_receive(link) : 0;
}

/* What has arrived is handled before the clock is read, so a busy host times out no finished job.
 */
static int serve(struct running *running)
{
    for (;;) {
        int status = handle_frames(running);
        if (status != 0)
            return MIN(status, 0);
        int64_t now = monotonic_ns();
        if (now >= running->deadline_ns && is_stopping(running))
            return -ETIMEDOUT;
        bool was_stopping = is_stopping(running);
        if (now >= running->deadline_ns)
            stop(running, STOP_TIMEOUT);
        check_cpu(running, now);
        /* A stop frees the frames that waited for a slow reader. They come before any new ones. */
        if (is_stopping(running) == was_stopping)
            TRY(wait_and_move(running));
    }
}

int task_run(const struct task *task, struct link *link, struct streams *streams)
{
    struct frame_start start = {
        .flags = task->flags | (task->limits.read_only ? START_READ_ONLY : 0) |
                 (streams->input_ended ? START_NO_STDIN : 0),
        .pids = (uint32_t)task->limits.pids,
        .memory_bytes = task->limits.memory_bytes,
        .cpu_time_ns = task->limits.cpu_time_ns,
        .out = task->out,
        .window = task->window,
        .detached_ns = task->detached_ns,
    };
    if (streams->terminal.is_open) {
        start.flags |= START_TERMINAL;
        start.window = window_of(&streams->terminal);
    }
    TRY(link_send(link, FRAME_START, &start, sizeof start));
    int64_t asked_ns = monotonic_ns();
    TRY(link_expect(link, FRAME_STARTED));
    link->job_started = true;
    link->result->kept = task->keep;
    /* Only now, so that Ctrl-C still reaches Mayfly while a template is built. */
    if (streams->terminal.is_open)
        terminal_make_raw(&streams->terminal);
    if (task->control && task->control->on_started)
        task->control->on_started(task->control->context);

    struct running running = {.task = task, .link = link, .streams = streams};
    running.started_ns = monotonic_ns();
    running.deadline_ns = running.started_ns + task->limits.timeout_ns;
    running.cpu_check_ns = INT64_MAX;
    if (task->limits.cpu_time_ns > 0 && (running.cpu_at_start_ns = sandbox_cpu_ns(&running)) >= 0)
        running.cpu_check_ns = running.started_ns + CPU_CHECK_NS;

    int status = serve(&running);
    running.ending.host_wall_ns = monotonic_ns() - (status == 0 ? asked_ns : running.started_ns);
    if (running.ending.reported && (task->flags & START_DETACHED))
        link->result->pid = running.ending.report.pid;
    ending_judge(&running.ending, &task->limits, streams, link->result);
    return status;
}
