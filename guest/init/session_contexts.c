/* Contexts. One session, the holder, has a context's interpreter as its child. The others pass
 * their streams to it, and it serves them one at a time. */
#include <signal.h>
#include <string.h>

#include "guest/init/session_state.h"
#include "vmm/base/cleanup.h"

/* Any other letter to a holder is an enum context_action. */
#define LETTER_TURN 0 /* has the stream, and the host's version as its value */

static int become_holder(struct session *session, const char *name, int mailbox, int note)
{
    if (!(session->kept = calloc(1, sizeof *session->kept)))
        return -ENOMEM;
    *session->kept = (struct kept){.mailbox = mailbox,
                                   .note_fd = note,
                                   .cell_fd = -1,
                                   .is_named = strcmp(name, DEFAULT_CONTEXT) != 0};
    return session_reply_done(session);
}

int session_keep(struct session *session, const struct frame *frame)
{
    char name[CONTEXT_MAX_NAME + 1] = DEFAULT_CONTEXT;
    if (session->kept || (frame->size > 0 && !frame_read_text(frame, 0, name, sizeof name)))
        return session_refuse_frame(session, frame);
    session_discard_process(session);
    AUTO_CLOSE int note = kept_note_create();
    TRY(note);
    CLEANUP(letter_close) struct letter holder = LETTER();
    int mailbox =
        registry_claim(&session->dispatcher->registry, REGISTRY_CONTEXT, name, note, &holder);
    if (mailbox >= 0)
        return become_holder(session, name, mailbox, take_fd(&note));
    if (mailbox == -EAGAIN)
        return session_blame_request(
            session, fail(&session->error, EAGAIN,
                          "the sandbox has %d contexts already: remove one", MAX_CONTEXTS));
    if (mailbox != -EEXIST)
        return mailbox;
    struct letter turn = LETTER(.type = LETTER_TURN, .value = (int)session->host_version);
    turn.fds[0] = session->channel.fd;
    return mailbox_post(holder.fds[ENTRY_MAILBOX_FD], &turn) ?: -ECONNRESET;
}

int session_await_turn(struct kept *kept, uint32_t *host_version)
{
    for (;;) {
        kept_settle(kept);
        kept_idle(kept, kept->mailbox);
        CLEANUP(letter_close) struct letter letter = LETTER();
        TRY(mailbox_receive(kept->mailbox, &letter));
        *host_version = (uint32_t)letter.value;
        if (letter.type == LETTER_TURN && letter.fds[0] >= 0)
            return take_fd(&letter.fds[0]);
        if (letter.type != LETTER_TURN)
            kept_reset(kept);
        if (letter.type == CONTEXT_REMOVE)
            mailbox_close(&kept->mailbox);
        mailbox_answer(&letter, &LETTER());
        if (kept->mailbox < 0)
            return -ESHUTDOWN;
    }
}

static int list(struct session *session)
{
    CLEANUP(letter_close) struct letter entry = LETTER();
    int status;
    while ((status = registry_next(&session->dispatcher->registry, REGISTRY_CONTEXT, &entry)) ==
           0) {
        const struct kept_note note = kept_note_read(entry.fds[ENTRY_FILE_FD]);
        TRY(channel_queue_parts(&session->channel, FRAME_CONTEXT, entry.name,
                                strlen(entry.name) + 1, note.folder, strlen(note.folder) + 1));
    }
    return status == -ENOENT ? 0 : status;
}

static int end_interpreter(struct session *session, const char *name, enum context_action action)
{
    CLEANUP(letter_close) struct letter entry = LETTER();
    int status = registry_find(&session->dispatcher->registry, REGISTRY_CONTEXT, name, &entry);
    if (status == -ENOENT)
        return session_blame_request(
            session, fail(&session->error, ENOENT, "the sandbox has no context '%s'", name));
    TRY(status);
    /* The holder reads no letter during a call. */
    pid_t interpreter = kept_note_read(entry.fds[ENTRY_FILE_FD]).pid;
    if (interpreter > 0)
        kill(interpreter, SIGKILL);
    status = mailbox_ask(entry.fds[ENTRY_MAILBOX_FD], &LETTER(.type = action), NULL);
    return status == -EPIPE ? 0 : status;
}

int session_contexts(struct session *session, const struct frame *frame)
{
    struct frame_contexts request;
    char name[CONTEXT_MAX_NAME + 1];
    frame_read(frame, &request, sizeof request);
    if (!frame_read_text(frame, sizeof request, name, sizeof name) || session->kept ||
        request.action < CONTEXTS_LIST || request.action > CONTEXT_REMOVE)
        return session_refuse_frame(session, frame);
    TRY(request.action == CONTEXTS_LIST ? list(session)
                                        : end_interpreter(session, name, request.action));
    return session_reply_done(session);
}
