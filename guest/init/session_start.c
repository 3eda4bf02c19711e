/* Runs one command, from its launch to its results. */
#include <fcntl.h>

#include "guest/init/files_out.h"
#include "guest/init/linger.h"
#include "guest/init/session_state.h"
#include "guest/init/stream.h"
#include "guest/init/supervisor.h"
#include "guest/protocol/hosted.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Returns 1 if its command has begun. If not, it is attended like any other. */
static int spawn_detached(struct session *session, struct spawn_options options)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    options.failure_fd = &theirs;
    TRY(process_spawn(&session->process, &session->command, &session->user, &options,
                      &session->error));
    close_fd(&theirs);
    char failed;
    return read_exactly(ours, &failed, 1) == -ENODATA;
}

/* This starts the host's deadline, so it must have left before the job could hold it back. */
static int announce_start(struct session *session, int64_t *started_ns)
{
    TRY(channel_queue(&session->channel, FRAME_STARTED, NULL, 0));
    TRY(stream_flush(&session->channel));
    *started_ns = monotonic_ns();
    return 0;
}

static int call_kept(struct session *session, const struct frame_start *start, int64_t *started_ns)
{
    struct kept *kept = session->kept;
    TRY(session_blame_request(session, kept_check(kept, &session->user, start, &session->error)));
    TRY(kept_prepare(kept, session_hosted(session), &session->user, start, &session->error));
    TRY(announce_start(session, started_ns));
    return kept_call(kept, &session->command, &session->user, &session->error);
}

/* Returns 1 for a detached job that has begun. */
static int launch(struct session *session, const struct frame_start *start, int64_t *started_ns)
{
    struct process *process = &session->process;
    struct error *error = &session->error;
    bool warm = runner_can_serve(&session->runner, &session->command, start);
    bool on_terminal = start->flags & START_TERMINAL;
    if (!warm && (session->runner.is_waiting || on_terminal || process->lingers))
        session_discard_process(session);
    if (!process->is_open)
        TRY(process_open(process, session_hosted(session), &session->user,
                         on_terminal ? &start->window : NULL, error));
    TRY(group_limit(&process->group, start->memory_bytes, start->pids, error));
    TRY(announce_start(session, started_ns));
    AUTO_CLOSE int input = session->has_input ? session->input_fd : -1;
    session->has_input = false;
    if (warm)
        return runner_hand_over(&session->runner, &session->command, input, error);
    if (input >= 0) {
        close_fd(&process->child_ends[STDIN_FILENO]);
        process->child_ends[STDIN_FILENO] = take_fd(&input);
    }
    const struct spawn_options options = {
        .read_only = start->flags & START_READ_ONLY,
        .dies_first = (start->flags & (START_LASTING | START_DETACHED)) == START_LASTING,
        .ends_with_machine = !(start->flags & START_LASTING),
        .stack_bytes = start->flags & START_LARGE_STACK ? start->memory_bytes : 0,
    };
    if (start->flags & START_DETACHED)
        return spawn_detached(session, options);
    return process_spawn(process, &session->command, &session->user, &options, error);
}

static int report_detached(struct session *session)
{
    const struct frame_exit report = {.cause = EXIT_EXITED, .pid = (uint32_t)session->process.pid};
    TRY(channel_queue(&session->channel, FRAME_EXIT, &report, sizeof report));
    TRY(channel_queue(&session->channel, FRAME_DONE, NULL, 0));
    return stream_flush(&session->channel);
}

/* The command is kept, for its temporary files. */
static int supervise(struct session *session, const struct frame_start *start)
{
    CLEANUP(supervisor_close) struct supervisor supervisor = SUPERVISOR_NONE;
    TRY(supervisor_open(&supervisor, &session->dispatcher->registry, &session->process,
                        &session->command, start));
    report_detached(session); /* it runs on, even if the host has not waited */
    channel_close(&session->channel);
    supervisor_run(&supervisor);
    session->detached_until_ns = start->detached_ns > 0 ? supervisor.deadline_ns : 0;
    return -ECONNRESET;
}

static int check_request(struct session *session, const struct frame_start *start)
{
    unsigned mounts = session_hosted(session) & (HOSTED_FIXED_MOUNTS | HOSTED_READ_ONLY);
    if (session->command.arguments.count == 0)
        return fail(&session->error, EINVAL, "there is no command to run");
    if ((start->flags & START_READ_ONLY) && mounts == HOSTED_FIXED_MOUNTS)
        return fail(
            &session->error, ENOTSUP,
            "at this isolation level --read-only is for a whole sandbox: give it to create");
    if ((start->flags & START_DETACHED) &&
        registry_check_room(&session->dispatcher->registry, REGISTRY_PROCESS) < 0)
        return fail(&session->error, EAGAIN,
                    "the sandbox has %d detached processes already: end one",
                    MAX_RUNNING_PROCESSES);
    return 0;
}

int session_start(struct session *session, const struct frame *frame)
{
    struct frame_start start;
    int64_t started_ns;
    frame_read(frame, &start, sizeof start);
    TRY(session_blame_request(session, check_request(session, &start)));
    TRY(session_settle_command(session));
    if (start.flags & START_LASTING)
        machine_report_free_pages(session->dispatcher->machine, true);
    CLEANUP(inventory_free) struct inventory known = {0};
    if ((start.flags & START_LASTING) && (start.flags & START_SEND_OUT))
        TRY(files_out_take_stock(&known, &session->user, &session->error));
    struct process *process = session->kept ? &session->kept->process : &session->process;
    int is_detached = (session->kept ? call_kept : launch)(session, &start, &started_ns);
    if (is_detached != 0)
        return is_detached < 0 ? is_detached : supervise(session, &start);
    TRY(job_attend(&session->channel, process, session->kept, &session->runner, &start,
                   started_ns));
    session_remove_temporary_files(session);
    if (process->lingers)
        linger_begin(process);
    const struct files_wanted results = {
        .limits = start.out, .with_times = session->host_version >= PROTOCOL_FAITHFUL_FILES};
    if (start.flags & START_SEND_OUT)
        TRY(files_out_send_results(&session->channel, &results, &known, &session->user,
                                   &session->error));
    TRY(session_reply_done(session));
    /* Tidying waits until the host wants more, since most VMs do not live to need it. */
    if (session->process.ends_with_machine)
        TRY(stream_await(&session->channel));
    if (!session->process.lingers)
        session_discard_process(session);
    session->folders_claimed = false;
    return 0;
}
