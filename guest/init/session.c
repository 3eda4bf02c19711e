#include "guest/init/session.h"

#include <signal.h>
#include <string.h>

#include "guest/init/files_in.h"
#include "guest/init/files_out.h"
#include "guest/init/input_file.h"
#include "guest/init/linger.h"
#include "guest/init/network.h"
#include "guest/init/resolver.h"
#include "guest/init/session_state.h"
#include "guest/init/stream.h"
#include "guest/init/trust.h"
#include "vmm/base/cleanup.h"

static int on_hello(struct session *session, const struct frame *frame)
{
    struct frame_hello hello;
    frame_read(frame, &hello, sizeof hello);
    session->greeted = true;
    session->host_version = hello.version;
    return machine_refresh(session->dispatcher->machine, &hello, &session->error);
}

static int on_user(struct session *session, const struct frame *frame)
{
    char spec[USER_MAX_SPEC];
    if (!frame_read_text(frame, 0, spec, sizeof spec))
        return session_blame_request(session,
                                     fail(&session->error, EINVAL, "the user's name is too long"));
    return session_set_user(session, spec);
}

static int on_entry(struct session *session, const struct frame *frame)
{
    struct frame_entry entry;
    char path[ENTRY_MAX_PATH + 1];
    if (!frame_read_text(frame, sizeof entry, path, sizeof path))
        return session_refuse_frame(session, frame);
    frame_read(frame, &entry, sizeof entry);
    /* Or a write as one user would take /job from another. */
    TRY((entry.mode & ENTRY_AS_USER ? session_settle_user : session_settle_folders)(session));
    if (session->runner.is_waiting && runner_depends_on(path))
        session_discard_process(session);
    const struct frame_time *time = session->has_time ? &session->time : NULL;
    session->has_time = false;
    return session_blame_request(session, files_in_receive(&session->channel, &entry, time, path,
                                                           &session->user, &session->error));
}

static int on_time(struct session *session, const struct frame *frame)
{
    frame_read(frame, &session->time, sizeof session->time);
    session->has_time = true;
    return 0;
}

static int on_input(struct session *session, const struct frame *frame)
{
    session->input_fd = input_file_receive(&session->channel, frame, &session->error);
    session->has_input = session->input_fd >= 0;
    return session_blame_request(session, MIN(session->input_fd, 0));
}

static int on_no_out(struct session *session)
{
    TRY(session_settle_folders(session));
    rmdir(JOB_OUT_FOLDER); /* what a snapshot has in it stays */
    return 0;
}

static int reply_version(struct session *session, uint32_t first_host_to_ask)
{
    const struct frame_version ours = {PROTOCOL_VERSION};
    return session_reply_with(session, &ours,
                              session->host_version >= first_host_to_ask ? sizeof ours : 0);
}

static int on_hold(struct session *session, const struct frame *frame)
{
    struct frame_hold hold;
    frame_read(frame, &hold, sizeof hold);
    /* A template's runner is outside the limits, and would go stale as jobs change the disk. */
    session_discard_process(session);
    TRY(session_settle_command(session));
    TRY(group_hold(session_hosted(session), hold.memory_bytes, hold.pids, &session->error));
    return reply_version(session, PROTOCOL_PROCESSES);
}

static int on_fetch(struct session *session, const struct frame *frame)
{
    struct files_wanted wanted = {.with_times = session->host_version >= PROTOCOL_FAITHFUL_FILES,
                                  .follows_path = frame->type == FRAME_FETCH_TARGET};
    char path[ENTRY_MAX_PATH + 1];
    if (!frame_read_text(frame, sizeof wanted.limits, path, sizeof path))
        return session_refuse_frame(session, frame);
    frame_read(frame, &wanted.limits, sizeof wanted.limits);
    TRY(session_settle_user(session));
    TRY(session_blame_request(session, files_out_send_path(&session->channel, path, &wanted,
                                                           &session->user, &session->error)));
    return session_reply_done(session);
}

static int handle(struct session *session, const struct frame *frame)
{
    if (!session->greeted && frame->type != FRAME_HELLO)
        return session_refuse_frame(session, frame);
    switch (frame->type) {
    case FRAME_HELLO:
        return on_hello(session, frame);
    case FRAME_USER:
        return on_user(session, frame);
    case FRAME_WORKDIR:
        return command_set_workdir(&session->command, frame->payload, frame->size);
    case FRAME_ARG:
        return text_list_add(&session->command.arguments, frame->payload, frame->size);
    case FRAME_ENV:
        return text_list_add(&session->command.environment, frame->payload, frame->size);
    case FRAME_TIME:
        return on_time(session, frame);
    case FRAME_ENTRY:
        return on_entry(session, frame);
    case FRAME_INPUT:
        return on_input(session, frame);
    case FRAME_NO_OUT:
        return on_no_out(session);
    case FRAME_START:
        return (session->process.container_action ? session_start_container
                                                  : session_start)(session, frame);
    case FRAME_PREPARE:
        return session_prepare(session, frame);
    case FRAME_FETCH:
    case FRAME_FETCH_TARGET:
        return on_fetch(session, frame);
    case FRAME_KEEP:
        return session_keep(session, frame);
    case FRAME_CONTEXTS:
        return session_contexts(session, frame);
    case FRAME_PROCESSES:
        return session_list_processes(session);
    case FRAME_FOLLOW:
        return session_follow(session, frame);
    case FRAME_CONTROL:
        return session_control(session, frame);
    case FRAME_FILE:
        return session_file(session, frame);
    case FRAME_MOUNT:
        return session_mount(session, frame);
    case FRAME_SPEC:
        return session_take_spec(session, frame);
    case FRAME_CARD:
        return session_take_card(session, frame);
    case FRAME_CONTAINER:
        return session_container(session, frame);
    case FRAME_RESOLVER:
        return resolver_serve(&session->channel, &session->error);
    case FRAME_SYNC:
        machine_sync(session->dispatcher->machine);
        return session_reply_done(session);
    case FRAME_PING:
        return reply_version(session, PROTOCOL_FAITHFUL_FILES);
    case FRAME_HOLD:
        return on_hold(session, frame);
    case FRAME_TEMPORARY:
        return text_list_add(&session->command.temporary_files, frame->payload, frame->size);
    case FRAME_AUTHORITY:
        return trust_install(frame, &session->error);
    case FRAME_NETWORK:
        return network_serve(&session->channel, frame, session->dispatcher->names_fd,
                             &session->error);
    case FRAME_STDIN:
    case FRAME_STDIN_END:
    case FRAME_KILL:
    case FRAME_SIGNAL:
    case FRAME_HANG_UP:
    case FRAME_RESIZE:
        return 0; /* meant for a job that has ended */
    default:
        return session_refuse_frame(session, frame);
    }
}

static int converse(struct session *session)
{
    for (;;) {
        struct frame frame;
        TRY(stream_next(&session->channel, &frame));
        TRY(handle(session, &frame));
    }
}

static void conclude(struct session *session, int status)
{
    if (!session->process.lingers)
        session_discard_process(session);

    if (status != -ECONNRESET) {
        struct frame_failure failure = {.fault = session->fault, .code = (uint32_t)-status};
        if (session->error.text[0] == '\0')
            fail(&session->error, -status, "the agent cannot go on: %s", strerror(-status));
        channel_queue_parts(&session->channel, FRAME_FAILURE, &failure, sizeof failure,
                            session->error.text, strlen(session->error.text));
        stream_finish(&session->channel);
    }
    channel_close(&session->channel);
    if (session->process.lingers)
        linger_until_end(&session->process, session->detached_until_ns);
    session_discard_process(session);
    session_remove_temporary_files(session);
    command_clear(&session->command);
}

void session_serve(const struct dispatcher *dispatcher, int stream)
{
    struct session session = {
        .dispatcher = dispatcher, .channel = {.fd = stream}, .fault = FAULT_AGENT};
    signal(SIGPIPE, SIG_IGN);
    conclude(&session, converse(&session));

    /* The holder goes on to the streams that other sessions have greeted and queued. */
    struct kept *kept = session.kept;
    uint32_t host_version;
    while (kept && (stream = session_await_turn(kept, &host_version)) >= 0) {
        session = (struct session){.dispatcher = dispatcher,
                                   .channel = {.fd = stream},
                                   .greeted = true,
                                   .host_version = host_version,
                                   .kept = kept,
                                   .fault = FAULT_AGENT};
        conclude(&session, session_reply_done(&session) ?: converse(&session));
    }
}
