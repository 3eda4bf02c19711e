/* mayfly logs, attach, send, kill and wait */
#include "mayfly/run/processes.h"

#include <signal.h>
#include <stddef.h>
#include <string.h>

#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/forwarder.h"
#include "mayfly/fronts/cli/lasting.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

struct process_call {
    struct call call;
    struct process_follower follower;
    struct frame_control control; /* with the pid */
    bool follows, closes;
    int64_t timeout_ns;
};

static void process_call_free(struct process_call *self)
{
    process_follower_close(&self->follower);
    call_free(&self->call);
}

#define AUTO_PROCESS_CALL(name) \
    CLEANUP(process_call_free)  \
    struct process_call name = {.call = CALL_EMPTY, .follower = PROCESS_FOLLOWER_NONE}
#define FIELD(name) offsetof(struct process_call, name)

static int begin(struct process_call *self, const struct invocation *invocation,
                 const struct setting *own)
{
    struct call *call = &self->call;
    const struct option_group groups[] = {{own, self},
                                          {call_tenant_settings, call},
                                          {policy_settings, &call->policy},
                                          {call_json_settings, call},
                                          {0}};
    return call_begin(call, invocation, groups, 2, 2)
               ?: call_take_sandbox(call)
               ?: set_pid(&self->control.pid, call->operands.words.items[1], &call->result.message);
}

static int print_event(struct call *call, const char *name, json_t *fields)
{
    json_auto_t *event = json_pack("{ss}", "event", name);
    return call_print_json(call, json_object_update_new(event, fields) < 0 ? NULL : event);
}

static int print_output(struct call *call, const struct process_output *output)
{
    const char *stream = output->index ? "stderr" : "stdout";
    if (call->json)
        return print_event(call, stream, process_output_to_json(output));
    if (!output->data) {
        say("%s of %s are no longer kept", format_size(output->size).text, stream);
        return 0;
    }
    errno = -write_all(STDOUT_FILENO + output->index, output->data, output->size);
    return errno ? fail_errno(&call->result.message, "cannot write the process's %s", stream) : 0;
}

static int print_until_done(struct process_call *self)
{
    struct process_output output;
    int news;
    while ((news = process_next(&self->follower, &output, INT64_MAX)) != PROCESS_IS_DONE)
        TRY(news <= 0 ? news : print_output(&self->call, &output));
    return self->call.json
               ? print_event(&self->call, "end", json_incref(self->follower.description))
               : 0;
}

static int follow(struct process_call *self, uint32_t flags)
{
    struct call *call = &self->call;
    return process_follow(&self->follower, &call->job,
                          &(struct frame_follow){.pid = self->control.pid, .flags = flags},
                          &call->front, &call->result);
}

static int await(struct process_call *self, int64_t wait_ns)
{
    struct call *call = &self->call;
    TRY(process_await(&self->follower, &call->job, self->control.pid, wait_ns, &call->front,
                      &call->result));
    return call->json ? call_print_json(call, self->follower.description) : 0;
}

/* As `mayfly run` would have for that job. */
static int exit_as_process(struct process_call *self, int status)
{
    if (status != 0)
        return call_end(&self->call, status);
    struct result end = {0};
    if (self->follower.process.flags & PROCESS_ENDED)
        process_judge(&self->follower.process.exit, &end);
    else
        result_fail(&end, VERDICT_TIMEOUT, "process %u is still running", self->control.pid);
    if (end.message.text[0] && !self->call.json)
        say("%s", end.message.text);
    return result_exit_code(&end);
}

static const struct setting logs_settings[] = {
    {"follow", 'f', NULL, NULL, "go on until it ends", set_flag, FIELD(follows)},
    {0},
};

static int logs(const struct invocation *invocation)
{
    AUTO_PROCESS_CALL(self);
    int status = begin(&self, invocation, logs_settings);
    if (status == 0 && self.call.json && !self.follows)
        return call_end(&self.call, await(&self, 0));
    status = status ?: follow(&self, self.follows ? FOLLOW_TO_END : 0) ?: print_until_done(&self);
    return call_end(&self.call, status);
}

static const struct setting wait_settings[] = {
    {"timeout", 0, NULL, "TIME", "give up after so long, with 124", set_duration,
     FIELD(timeout_ns)},
    {0},
};

static int wait_for_process(const struct invocation *invocation)
{
    AUTO_PROCESS_CALL(self);
    int status = begin(&self, invocation, wait_settings);
    return exit_as_process(&self, status ?: await(&self, self.timeout_ns ?: INT64_MAX));
}

static int tell(struct process_call *self, enum process_action action)
{
    struct call *call = &self->call;
    self->control.action = action;
    return process_tell(&call->job, &(struct process_order){.control = self->control}, &call->front,
                        &call->result);
}

static const struct setting kill_settings[] = {
    {"signal", 's', NULL, "SIGNAL", "a name or number (default: KILL)", set_signal,
     FIELD(control.signal)},
    {0},
};

static int kill_process(const struct invocation *invocation)
{
    AUTO_PROCESS_CALL(self);
    self.control.signal = SIGKILL;
    return call_end(&self.call,
                    begin(&self, invocation, kill_settings) ?: tell(&self, PROCESS_SIGNAL));
}

static const struct setting send_settings[] = {
    {"close", 0, NULL, NULL, "then close its stdin", set_flag, FIELD(closes)},
    {"terminal-size", 0, NULL, "ROWSxCOLUMNS", "resize its terminal, and read no input", set_window,
     FIELD(control.window)},
    {0},
};

static int send_to_process(const struct invocation *invocation)
{
    AUTO_PROCESS_CALL(self);
    struct call *call = &self.call;
    int status = begin(&self, invocation, send_settings);
    if (status == 0)
        status = self.control.window.rows ? tell(&self, PROCESS_RESIZE)
                                          : forward_stdin(&call->job, self.control.pid, NULL,
                                                          &call->front, &call->result);
    return call_end(call, status ?: self.closes ? tell(&self, PROCESS_CLOSE_STDIN) : 0);
}

static int attach_and_print(struct process_call *self)
{
    TRY(follow(self, FOLLOW_TO_END));
    CLEANUP(forwarder_stop) struct forwarder forwarder = {0};
    if (self->follower.process.flags & PROCESS_STDIN_OPEN)
        TRY(forwarder_start(&forwarder, &self->call.job, &self->follower.process, &self->call.front,
                            &self->call.result.message));
    return print_until_done(self);
}

static int attach(const struct invocation *invocation)
{
    AUTO_PROCESS_CALL(self);
    return exit_as_process(&self, begin(&self, invocation, (const struct setting[]){{0}})
                                      ?: attach_and_print(&self));
}

const struct command logs_command = {
    .name = "logs",
    .summary = "Print what a detached process has written",
    .usage = "[OPTIONS] ID PID",
    .example = "  mayfly logs -f \"$id\" \"$pid\"\n",
    .run = logs,
};

const struct command attach_command = {
    .name = "attach",
    .summary = "Join a detached process's streams to this command's, until it ends",
    .usage = "[OPTIONS] ID PID",
    .example = "  mayfly attach \"$id\" \"$(mayfly exec \"$id\" -d -t -- bash)\"\n",
    .run = attach,
};

const struct command send_command = {
    .name = "send",
    .summary = "Pass stdin on to a detached process, or resize its terminal",
    .usage = "[OPTIONS] ID PID",
    .example = "  echo quit | mayfly send --close \"$id\" \"$pid\"\n",
    .run = send_to_process,
};

const struct command kill_command = {
    .name = "kill",
    .summary = "Send a signal to a detached process",
    .usage = "[OPTIONS] ID PID",
    .example = "  mayfly kill -s TERM \"$id\" \"$pid\"\n",
    .run = kill_process,
};

const struct command wait_command = {
    .name = "wait",
    .summary = "Wait for a detached process, and exit as it did",
    .usage = "[OPTIONS] ID PID",
    .example = "  mayfly wait \"$id\" \"$pid\"\n",
    .run = wait_for_process,
};
