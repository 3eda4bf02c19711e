/* The commands that change the status of a container that exists. */
#include "mayfly/fronts/runtime/lifecycle.h"

#include <signal.h>
#include <string.h>

#include "mayfly/fronts/runtime/control.h"
#include "mayfly/fronts/runtime/hooks.h"
#include "mayfly/fronts/runtime/stand_in.h"
#include "mayfly/run/processes.h"
#include "vmm/api/monitor.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

int lifecycle_start(struct container_state *state, const struct runtime *runtime,
                    struct error *error)
{
    TRY(state_require(state, "created", "start", error));
    TRY(control_ask(state, OWNER_START, error));
    /* A short command may have ended, and its container been deleted, by now. */
    int status = state_save(state, "running", error);
    hooks_notify(state, "poststart", runtime);
    return state_is(state, "stopped") ? 0 : status;
}

static int send_signal(struct container_state *state, struct frame_signal signal,
                       struct error *error)
{
    AUTO_CLOSE int stand_in = state_open_stand_in(state);
    /* Engines look for the first words. */
    if (stand_in < 0 || (signal.number && stand_in_signal(stand_in, signal) < 0))
        return fail(error, ESRCH, "container not running: %s has stopped", state->id);
    return 0;
}

int lifecycle_delete(struct container_state *state, const struct runtime *runtime,
                     struct error *error)
{
    send_signal(state, (struct frame_signal){.number = SIGKILL}, error);
    TRY(state_remove(state, error));
    /* An owner that was killed leaves its monitor's cgroup. */
    monitor_collect_garbage();
    hooks_notify(state, "poststop", runtime);
    return 0;
}

static int run_start(const struct invocation *invocation)
{
    CLEANUP(state_close) struct container_state state = CONTAINER_STATE_NONE;
    CLEANUP(operands_free) struct operands operands = {0};
    struct error error;
    int status = state_open_operand(&state, invocation, NULL, NULL, &operands, &error)
                     ?: lifecycle_start(&state, runtime_of(invocation), &error);
    return runtime_finish(invocation, status, &error);
}

static int run_delete(const struct invocation *invocation)
{
    static const struct setting settings[] = {
        {"force", 'f', NULL, NULL, "even if it runs, or does not exist", set_flag, 0}, {0}};
    CLEANUP(state_close) struct container_state state = CONTAINER_STATE_NONE;
    CLEANUP(operands_free) struct operands operands = {0};
    struct error error;
    bool force = false;
    int status = state_open_operand(&state, invocation, settings, &force, &operands, &error);
    if (status == 0 && !force && !state_is(&state, "created"))
        status = state_require(&state, "stopped", "delete, without --force,", &error);
    status = status ?: lifecycle_delete(&state, runtime_of(invocation), &error);
    return runtime_finish(invocation, force && status == -ENOENT ? 0 : status, &error);
}

static int run_kill(const struct invocation *invocation)
{
    static const struct setting settings[] = {
        {"all", 'a', NULL, NULL, "to every process, and not only the first", set_flag, 0}, {0}};
    CLEANUP(state_close) struct container_state state = CONTAINER_STATE_NONE;
    CLEANUP(operands_free) struct operands operands = {0};
    struct error error;
    bool to_all = false;
    uint32_t number = SIGTERM;
    int status = runtime_read(invocation, (struct option_group[]){{settings, &to_all}, {0}},
                              &operands, 1, 2, &error);
    if (status == 0 && operands.words.count == 2)
        status = strcmp(operands.words.items[1], "0") == 0
                     ? (int)(number = 0)
                     : set_signal(&number, operands.words.items[1], &error);
    status = status ?: state_open(&state, runtime_of(invocation), operands.words.items[0], &error)
                 ?: send_signal(&state, (struct frame_signal){number, to_all}, &error);
    return runtime_finish(invocation, to_all && status == -ESRCH ? 0 : status, &error);
}

static int run_pause_or_resume(const struct invocation *invocation)
{
    CLEANUP(state_close) struct container_state state = CONTAINER_STATE_NONE;
    CLEANUP(operands_free) struct operands operands = {0};
    struct error error;
    bool pauses = invocation->command == &runtime_pause;
    int status = state_open_operand(&state, invocation, NULL, NULL, &operands, &error)
                     ?: state_require(&state, pauses ? "running" : "paused", invocation->command->name, &error)
                     ?: control_ask(&state, pauses ? OWNER_PAUSE : OWNER_RESUME, &error)
                     ?: state_save(&state, pauses ? "paused" : "running", &error);
    return runtime_finish(invocation, status, &error);
}

static int run_update(const struct invocation *invocation)
{
    struct error error;
    return runtime_finish(
        invocation,
        fail(&error, ENOTSUP,
             "update is not supported, since a VM's size is fixed when it starts: "
             "create the container again"),
        &error);
}

const struct command runtime_start = {
    .name = "start",
    .parent = RUNTIME_NAME,
    .summary = "Let the command of a created container run",
    .usage = "ID",
    .example = "  " RUNTIME_NAME " start web\n",
    .run = run_start,
};

const struct command runtime_delete = {
    .name = "delete",
    .parent = RUNTIME_NAME,
    .summary = "Remove a container that has stopped",
    .usage = "[--force] ID",
    .example = "  " RUNTIME_NAME " delete --force web\n",
    .run = run_delete,
};

const struct command runtime_kill = {
    .name = "kill",
    .parent = RUNTIME_NAME,
    .summary = "Send a signal to a container, by default SIGTERM",
    .usage = "[--all] ID [SIGNAL]",
    .example = "  " RUNTIME_NAME " kill web KILL\n",
    .run = run_kill,
};

const struct command runtime_pause = {
    .name = "pause",
    .parent = RUNTIME_NAME,
    .summary = "Stop a container's VM where it is",
    .usage = "ID",
    .example = "  " RUNTIME_NAME " pause web\n",
    .run = run_pause_or_resume,
};

const struct command runtime_resume = {
    .name = "resume",
    .parent = RUNTIME_NAME,
    .summary = "Let a paused container go on",
    .usage = "ID",
    .example = "  " RUNTIME_NAME " resume web\n",
    .run = run_pause_or_resume,
};

const struct command runtime_update = {
    .name = "update",
    .parent = RUNTIME_NAME,
    .summary = "Always fails, since a VM keeps the limits that it started with",
    .run = run_update,
};
