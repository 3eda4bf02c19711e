/* mayfly create, fork and rm */
#include <stdio.h>

#include "mayfly/command/emulate.h"
#include "mayfly/common/json.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/job_file.h"
#include "mayfly/fronts/cli/lasting.h"
#include "mayfly/job/labels.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

static const struct setting label_settings[] = {
    {"label", 'l', NULL, "KEY=VALUE", "to find it by, with `ps --label`; repeatable", set_label,
     offsetof(struct job, labels)},
    {0},
};

static int print_sandbox(const struct call *call, const struct sandbox_id *id, struct error *error)
{
    CLEANUP(record_free) struct record record = {0};
    CLEANUP(bytes_free) struct bytes line = {0};
    if (call->json)
        TRY(record_find(&record, call->front.places, NULL, id->text, error));
    json_auto_t *object = call->json ? lasting_describe(&record) : NULL;
    int status = call->json ? json_append(&line, object) : bytes_append_text(&line, id->text);
    status = status ?: bytes_append_text(&line, "\n");
    errno = -(status ?: write_all(STDOUT_FILENO, line.data, line.size));
    return errno ? fail_errno(error, "cannot print the sandbox's id") : 0;
}

static int start(struct call *call, const struct timeouts *timeouts)
{
    struct sandbox_id id;
    TRY(lasting_create(&call->job, timeouts, &call->front, &id, &call->result));
    int status = print_sandbox(call, &id, &call->result.message);
    struct error unused;
    if (status < 0) /* nobody knows of it */
        lasting_remove(call->front.places, NULL, NULL, id.text, -1, &unused);
    return status;
}

static int check(const struct invocation *invocation, const struct job *job, struct error *error)
{
    if (job->code.data || job->terminal || job->keep || job->compile_args.count ||
        job->compile_timeout_ns)
        return fail(
            error, EINVAL,
            "`create` runs nothing: give -c, -t, --keep and the compiler's options to `exec`");
    const struct isolation *level;
    TRY(isolation_find(job->isolation, &level, error));
    if (level->needs_virtualization && emulate_is_needed(invocation))
        return fail(error, ENOTSUP,
                    "--emulate cannot hold a sandbox, since its machine ends with the command: "
                    "use `--isolation gvisor`, or a host with hardware virtualization");
    return 0;
}

static int create(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    CLEANUP(job_file_free) struct job_file file = {0};
    struct timeouts timeouts = {0};
    const struct option_group groups[] = {{job_settings, &call.job},
                                          {job_file_settings, &file},
                                          {timeouts_settings, &timeouts},
                                          {label_settings, &call.job},
                                          {policy_settings, &call.policy},
                                          {call_json_settings, &call},
                                          {0}};
    int status = call_begin(&call, invocation, groups, 0, 0);
    status = status ?: check(invocation, &call.job, &call.result.message);
    if (status == 0 && file.path)
        status = job_file_read_sandbox(&file, &call.job, &timeouts, &call.result.message);
    return call_end(&call, status ?: start(&call, &timeouts));
}

static int fork_sandbox(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    struct timeouts timeouts = {0};
    const struct option_group groups[] = {
        {call_tenant_settings, &call}, {timeouts_settings, &timeouts},
        {label_settings, &call.job},   {policy_settings, &call.policy},
        {call_json_settings, &call},   {0}};
    int status = call_begin(&call, invocation, groups, 1, 1);
    return call_end(&call, status ?: call_take_sandbox(&call) ?: start(&call, &timeouts));
}

static int remove_sandboxes(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    const struct option_group groups[] = {{call_tenant_settings, &call}, {0}};
    int status = call_begin(&call, invocation, groups, 1, SIZE_MAX);
    int code = call_end(&call, status);
    for (size_t i = 0; status == 0 && i < call.operands.words.count; i++)
        if (lasting_remove(call.front.places, call.job.tenant, NULL, call.operands.words.items[i],
                           call.front.cancel_fd, &call.result.message) < 0)
            code = give_up(&call.result.message);
    return code;
}

const struct command create_command = {
    .name = "create",
    .summary = "Start a sandbox that stays up, and print its id",
    .usage = "[OPTIONS] [--job FILE]",
    .example = "  id=$(mayfly create --memory 1G --in project --idle-timeout 1h)\n",
    .run = create,
};

const struct command fork_command = {
    .name = "fork",
    .summary = "Copy a running sandbox, and print the copy's id",
    .usage = "[OPTIONS] ID",
    .example = "  branch=$(mayfly fork \"$id\")\n",
    .run = fork_sandbox,
};

const struct command rm_command = {
    .name = "rm",
    .summary = "End sandboxes, with all that is in them",
    .usage = "[OPTIONS] ID...",
    .example = "  mayfly rm \"$id\"\n",
    .run = remove_sandboxes,
};
