/* Readies a process ahead of its job, and waits there to be frozen as a template. */
#include <poll.h>
#include <sys/mman.h>

#include "guest/init/session_state.h"
#include "vmm/base/cleanup.h"

/* Takes the next stream in PID 1's place, unless the host goes on with the present one. */
static int stand_by(struct session *session)
{
    struct channel *channel = &session->channel;
    const struct guest_machine *machine = session->dispatcher->machine;
    while (channel->in.start == channel->in.end) {
        struct pollfd watched[] = {{.fd = channel->fd, .events = POLLIN},
                                   {.fd = machine->listener, .events = POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_LENGTH(watched), -1)) < 0)
            return -errno;
        if (watched[0].revents) {
            ssize_t received = channel_receive(channel);
            if (received <= 0 && received != -EAGAIN)
                close_fd(&channel->fd);
            continue;
        }
        int stream = machine_accept(machine);
        if (stream >= 0) {
            close_fd(&channel->fd);
            channel->fd = stream;
            session->greeted = session->user_named = false;
            break;
        }
    }
    return 0;
}

static int make_ready(struct session *session, const char *runner_name)
{
    struct process *process = &session->process;
    session_discard_process(session);
    TRY(process_open(process, session_hosted(session), &session->user, NULL, &session->error));
    if (runner_name[0] == '\0')
        return 0;
    TRY(session_blame_request(session,
                              runner_start(&session->runner, runner_name, process,
                                           &session->command, &session->user, &session->error)));
    if (session->runner.is_waiting) {
        process->spent_cpu_ns = group_cpu_ns(&process->group);
        return 0;
    }
    session_discard_process(session);
    return process_open(process, session_hosted(session), &session->user, NULL, &session->error);
}

int session_prepare(struct session *session, const struct frame *frame)
{
    char runner_name[32];
    if (!frame_read_text(frame, 0, runner_name, sizeof runner_name))
        return session_refuse_frame(session, frame);
    TRY(session_settle_command(session));
    machine_report_free_pages(session->dispatcher->machine, false);
    TRY(make_ready(session, runner_name));
    /* Takes now the page faults that this process would take in every clone. */
    channel_reserve(&session->channel, FRAME_MAX_PAYLOAD);
    if (!session_hosted(session))
        mlockall(MCL_CURRENT);
    machine_sync(session->dispatcher->machine);

    TRY(dispatcher_suspend(session->dispatcher));
    int status = session_reply_done(session);
    if (status == 0)
        status = stand_by(session);
    TRY(dispatcher_resume(session->dispatcher));
    return status;
}
