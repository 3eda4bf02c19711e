#include "guest/init/supervisor.h"

#include <signal.h>
#include <stdio.h>
#include <termios.h>

#include "vmm/base/cleanup.h"

enum {
    WATCH_EXITS, /* stdout and stderr follow, under their own numbers */
    WATCH_MAILBOX = STREAM_COUNT,
    WATCH_FOLLOWERS,
};

struct process_name process_name_of(uint32_t pid)
{
    struct process_name name;
    snprintf(name.text, sizeof name.text, "%u", pid);
    return name;
}

static void close_stdin(struct supervisor *supervisor)
{
    close_fd(&supervisor->limits.process->ends[STDIN_FILENO]);
    supervisor->log->process.flags &= ~(uint32_t)PROCESS_STDIN_OPEN;
}

int supervisor_open(struct supervisor *supervisor, const struct registry *registry,
                    struct process *process, const struct job_command *command,
                    const struct frame_start *start)
{
    int64_t now = monotonic_ns();
    supervisor->limits = (struct job_limits){.process = process, .start = start};
    supervisor->started_ns = now;
    supervisor->deadline_ns = start->detached_ns > 0 ? now + start->detached_ns : INT64_MAX;
    AUTO_CLOSE int file = process_log_create(&supervisor->log, command);
    TRY(file);
    supervisor->log->process = (struct frame_process){
        .pid = (uint32_t)process->pid,
        .flags = PROCESS_STDIN_OPEN | (process->on_terminal ? PROCESS_ON_TERMINAL : 0),
        .started_ns = realtime_ns(),
    };
    if (!process->on_terminal && !(start->flags & START_OPEN_STDIN))
        supervisor->log->process.flags &= ~(uint32_t)PROCESS_STDIN_OPEN;
    if (!process->on_terminal && !(start->flags & (START_OPEN_STDIN | START_FED_STDIN)))
        close_stdin(supervisor);
    supervisor->followers = (struct followers){
        .log = supervisor->log, .awaited_since_ns = start->flags & START_AWAITS_FOLLOWER ? now : 0};
    supervisor->mailbox = registry_claim(registry, REGISTRY_PROCESS,
                                         process_name_of((uint32_t)process->pid).text, file, NULL);
    return MIN(supervisor->mailbox, 0);
}

static int send_signal(struct supervisor *supervisor, int signal)
{
    if (signal != SIGKILL)
        return kill(-supervisor->limits.process->pid, signal) < 0 ? -errno : 0;
    job_kill_for(&supervisor->limits, EXIT_SIGNALED);
    return 0;
}

static struct letter control(struct supervisor *supervisor, const struct frame_control *request)
{
    struct process *process = supervisor->limits.process;
    int input = process->ends[STDIN_FILENO];
    if (process->pid == 0)
        return LETTER(.value = -ECHILD);
    struct letter answer = LETTER();
    switch (request->action) {
    case PROCESS_SIGNAL:
        return LETTER(.value = send_signal(supervisor, (int)request->signal));
    case PROCESS_RESIZE:
        process_resize(process, &request->window);
        return LETTER(.value = process->on_terminal ? 0 : -ENOTTY);
    case PROCESS_WRITE:
    case PROCESS_FEED:
        if (request->action == PROCESS_WRITE &&
            !(supervisor->log->process.flags & PROCESS_STDIN_OPEN))
            input = -1;
        answer.fds[0] = input;
        answer.value = input < 0 ? -EBADF : 0;
        return answer;
    case PROCESS_CLOSE_STDIN:
        if (process->on_terminal)
            return LETTER(.value = write(input, &(char){CEOF}, 1) < 0 ? -errno : 0);
        close_stdin(supervisor);
        return answer;
    default:
        return LETTER(.value = -EPROTO);
    }
}

static void serve_letter(struct supervisor *supervisor)
{
    CLEANUP(letter_close) struct letter request = LETTER();
    if (mailbox_receive(supervisor->mailbox, &request) < 0)
        return;
    const struct letter answer =
        request.type == SUPERVISOR_CONTROL
            ? control(supervisor, &request.control)
            : LETTER(.value =
                         followers_add(&supervisor->followers, &request.fds[0], &request.follow));
    mailbox_answer(&request, &answer);
}

/* Returns how much was read, which is 0 if the stream is empty or has ended. */
static size_t take_output(struct supervisor *supervisor, int stream, size_t max)
{
    int *fd = &supervisor->limits.process->ends[stream];
    ssize_t size = process_log_fill(supervisor->log, stream - STDOUT_FILENO, *fd, max);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        close_fd(fd);
    return (size_t)MAX(size, 0);
}

/* Waits for one round of events. `left` is NULL while the process runs, and then has how much of
 * each stream is still to be read. */
static void turn(struct supervisor *supervisor, struct pollfd *watched, size_t left[STREAM_COUNT])
{
    struct process *process = supervisor->limits.process;
    struct followers *followers = &supervisor->followers;
    followers_serve(followers, &watched[WATCH_FOLLOWERS]);

    int64_t wake_ns = left || supervisor->limits.killed_for ? INT64_MAX : supervisor->deadline_ns;
    size_t rooms[STREAM_COUNT];
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        bool is_wanted = process->ends[stream] >= 0 && (!left || left[stream] > 0);
        rooms[stream] = is_wanted ? followers_room(followers, stream - STDOUT_FILENO, &wake_ns) : 0;
        watched[stream] =
            (struct pollfd){.fd = rooms[stream] ? process->ends[stream] : -1, .events = POLLIN};
        if (left && rooms[stream])
            wake_ns = 0;
    }
    watched[WATCH_EXITS] = (struct pollfd){.fd = left ? -1 : process->exits, .events = POLLIN};
    watched[WATCH_MAILBOX] = (struct pollfd){.fd = supervisor->mailbox, .events = POLLIN};
    /* As unsigned, the -1 of no timeout is the longest. */
    unsigned limits_ms = (unsigned)(left ? -1 : job_enforce_limits(&supervisor->limits));
    poll(watched, WATCH_FOLLOWERS + followers->count,
         (int)MIN(limits_ms, (unsigned)poll_timeout_until(wake_ns)));

    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        if (left && rooms[stream]) {
            size_t size = take_output(supervisor, stream, MIN(rooms[stream], left[stream]));
            left[stream] = size > 0 ? left[stream] - size : 0;
        } else if (watched[stream].revents) {
            take_output(supervisor, stream, rooms[stream]);
        }
    }
    if (watched[WATCH_MAILBOX].revents)
        serve_letter(supervisor);
}

void supervisor_run(struct supervisor *supervisor)
{
    struct process *process = supervisor->limits.process;
    struct pollfd watched[WATCH_FOLLOWERS + MAX_FOLLOWERS] = {0};
    while (!watched[WATCH_EXITS].revents || !process_reap(process)) {
        if (monotonic_ns() >= supervisor->deadline_ns)
            job_kill_for(&supervisor->limits, EXIT_TIMEOUT);
        turn(supervisor, watched, NULL);
    }

    int64_t wall_ns = monotonic_ns() - supervisor->started_ns;
    job_conclude(&supervisor->limits, wall_ns);
    size_t left[STREAM_COUNT] = {0};
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        left[stream] = process->ends[stream] < 0 ? 0 : job_output_left(process, stream);
    while (left[STDOUT_FILENO] > 0 || left[STDERR_FILENO] > 0)
        turn(supervisor, watched, left);

    close_stdin(supervisor);
    struct frame_process *described = &supervisor->log->process;
    described->exit = job_describe_exit(&supervisor->limits, wall_ns);
    __atomic_fetch_or(&described->flags, PROCESS_ENDED, __ATOMIC_RELEASE);
    mailbox_close(&supervisor->mailbox);
    followers_finish(&supervisor->followers);
}

void supervisor_close(struct supervisor *supervisor)
{
    mailbox_close(&supervisor->mailbox);
    process_log_unmap(&supervisor->log);
}
