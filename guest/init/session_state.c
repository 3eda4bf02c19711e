#include "guest/init/session_state.h"

#include <fcntl.h>
#include <string.h>

#include "guest/init/file_tree.h"
#include "guest/init/files_in.h"
#include "guest/init/hosted.h"
#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"

#define MAX_REMOVED_ENTRIES 20000
#define DEFAULT_USER "1000"

unsigned session_hosted(const struct session *session)
{
    return session->dispatcher->machine->hosted;
}

int session_blame_request(struct session *session, int status)
{
    if (status < 0 && status != -EIO && status != -ENOMEM && status != -EPROTO)
        session->fault = FAULT_REQUEST;
    return status;
}

int session_refuse_frame(struct session *session, const struct frame *frame)
{
    return fail(&session->error, EPROTO, "the agent did not expect this frame of type %u",
                frame->type);
}

void session_discard_process(struct session *session)
{
    process_close(&session->process);
    runner_close(&session->runner);
}

int session_set_user(struct session *session, const char *spec)
{
    session->user_named = true;
    if (strcmp(spec, session->user.spec) == 0 && spec[0] != '\0')
        return 0;
    session_discard_process(session);
    session->folders_claimed = false;
    TRY(session_blame_request(session, user_look_up(&session->user, spec, &session->error)));
    return session_blame_request(
        session, hosted_fit_user(&session->user, session_hosted(session), &session->error));
}

int session_settle_user(struct session *session)
{
    return session->user_named ? 0 : session_set_user(session, DEFAULT_USER);
}

int session_settle_folders(struct session *session)
{
    TRY(session_settle_user(session));
    if (!session->folders_claimed)
        TRY(session_blame_request(session,
                                  files_in_claim_job_folders(&session->user, &session->error)));
    session->folders_claimed = true;
    return 0;
}

int session_settle_command(struct session *session)
{
    TRY(session_settle_folders(session));
    TRY(command_complete(&session->command, session->user.home));
    return session_blame_request(
        session, files_in_make_folder(session->command.workdir, &session->user, &session->error));
}

int session_reply_done(struct session *session)
{
    return session_reply_with(session, NULL, 0);
}

int session_reply_with(struct session *session, const void *payload, size_t size)
{
    TRY(channel_queue(&session->channel, FRAME_DONE, payload, size));
    TRY(stream_flush(&session->channel));
    command_clear(&session->command);
    return 0;
}

void session_remove_temporary_files(struct session *session)
{
    const struct text_list *files = &session->command.temporary_files;
    if (files->count == 0 || user_borrow_file_rights(&session->user) < 0)
        return;
    unsigned budget = MAX_REMOVED_ENTRIES;
    for (size_t i = 0; i < files->count; i++)
        file_tree_remove(AT_FDCWD, files->items[i], &budget);
    user_return_file_rights();
}
