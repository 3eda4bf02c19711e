/* Answers the requests about detached processes, each of which has a supervisor of its own. */
#include <signal.h>
#include <string.h>

#include "guest/init/session_state.h"
#include "guest/init/stream.h"
#include "guest/init/supervisor.h"
#include "vmm/base/cleanup.h"

/* A job with root may have killed the supervisor. */
static int map_log(const struct letter *entry, struct process_log **log)
{
    TRY(process_log_map(log, entry->fds[ENTRY_FILE_FD]));
    struct frame_process *process = &(*log)->process;
    if (mailbox_is_closed(entry->fds[ENTRY_MAILBOX_FD]) && !(process->flags & PROCESS_ENDED)) {
        process->exit = (struct frame_exit){.cause = EXIT_SIGNALED, .code = SIGKILL};
        process->flags |= PROCESS_ENDED;
    }
    return 0;
}

int session_list_processes(struct session *session)
{
    CLEANUP(letter_close) struct letter entry = LETTER();
    int status;
    while ((status = registry_next(&session->dispatcher->registry, REGISTRY_PROCESS, &entry)) ==
           0) {
        CLEANUP(process_log_unmap) struct process_log *log = NULL;
        TRY(map_log(&entry, &log));
        TRY(process_log_queue_description(log, &session->channel));
        TRY(stream_relieve(&session->channel));
    }
    return status == -ENOENT ? session_reply_done(session) : status;
}

static int refuse(struct session *session, uint32_t pid, int status)
{
    const char *cause = status == -ESRCH    ? "is unknown: it was never started, or ended long ago"
                        : status == -ECHILD ? "has ended"
                        : status == -EBADF  ? "has no stdin: that is closed, or was never open"
                        : status == -ENOTTY ? "has no terminal"
                        : status == -EAGAIN ? "has too many followers"
                                            : NULL;
    return session_blame_request(
        session, fail(&session->error, -status, "process %u %s%s", pid,
                      cause ?: "cannot be reached: ", cause ? "" : strerror(-status)));
}

static int find(struct session *session, uint32_t pid, struct letter *entry)
{
    int status = registry_find(&session->dispatcher->registry, REGISTRY_PROCESS,
                               process_name_of(pid).text, entry);
    return status < 0 ? refuse(session, pid, status == -ENOENT ? -ESRCH : status) : 0;
}

static int replay(struct session *session, const struct letter *entry,
                  const struct frame_follow *request)
{
    CLEANUP(process_log_unmap) struct process_log *log = NULL;
    TRY(map_log(entry, &log));
    struct followers followers = {.log = log};
    int status = followers_add(&followers, &session->channel.fd, request);
    followers_finish(&followers);
    return status;
}

int session_follow(struct session *session, const struct frame *frame)
{
    struct letter request = LETTER(.type = SUPERVISOR_FOLLOW);
    CLEANUP(letter_close) struct letter entry = LETTER();
    frame_read(frame, &request.follow, sizeof request.follow);
    TRY(find(session, request.follow.pid, &entry));
    request.fds[0] = session->channel.fd;
    int status = mailbox_ask(entry.fds[ENTRY_MAILBOX_FD], &request, NULL);
    if (status == -EPIPE)
        status = replay(session, &entry, &request.follow);
    return status < 0 ? refuse(session, request.follow.pid, status) : -ECONNRESET;
}

/* The host sends nothing until it has the reply, so news from it is its end. */
static int feed(int input, const uint8_t *data, size_t size, int host)
{
    while (size > 0) {
        ssize_t written = write(input, data, size);
        if (written < 0 && errno != EAGAIN)
            return -EBADF;
        data += MAX(written, 0);
        size -= (size_t)MAX(written, 0);
        struct pollfd watched[] = {{.fd = host, .events = POLLIN},
                                   {.fd = input, .events = POLLOUT}};
        if (size > 0 && poll(watched, ARRAY_LENGTH(watched), -1) > 0 &&
            (watched[0].revents || (watched[1].revents & POLLHUP)))
            return -EBADF;
    }
    return 0;
}

int session_control(struct session *session, const struct frame *frame)
{
    struct letter request = LETTER(.type = SUPERVISOR_CONTROL);
    CLEANUP(letter_close) struct letter entry = LETTER();
    CLEANUP(letter_close) struct letter answer = LETTER();
    if (frame->size < sizeof request.control)
        return session_refuse_frame(session, frame);
    frame_read(frame, &request.control, sizeof request.control);
    TRY(find(session, request.control.pid, &entry));
    int status = mailbox_ask(entry.fds[ENTRY_MAILBOX_FD], &request, &answer);
    if (status == 0 && process_action_has_input(request.control.action))
        status = feed(answer.fds[0], frame->payload + sizeof request.control,
                      frame->size - sizeof request.control, session->channel.fd);
    if (status < 0)
        return refuse(session, request.control.pid, status == -EPIPE ? -ECHILD : status);
    return session_reply_done(session);
}
