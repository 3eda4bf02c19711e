#include "mayfly/fronts/cli/lasting.h"

#include "mayfly/command/signals.h"
#include "mayfly/common/json.h"
#include "mayfly/job/result_json.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

const struct setting call_tenant_settings[] = {
    {"tenant", 0, NULL, "NAME", "whose sandboxes and snapshots (default: default)", set_name,
     offsetof(struct call, job.tenant)},
    {0},
};

const struct setting call_json_settings[] = {
    {"json", 0, NULL, NULL, "print JSON", set_flag, offsetof(struct call, json)},
    {0},
};

int call_begin(struct call *call, const struct invocation *invocation,
               const struct option_group *groups, size_t min, size_t max)
{
    struct error *error = &call->result.message;
    const char *name = invocation->command->name;
    const struct texts *words = &call->operands.words;
    int status = options_read(invocation, groups, &call->operands, error);
    if (status != 0)
        return status;
    if (words->count > max)
        return fail(error, EINVAL, "unexpected argument '%s': see `mayfly %s --help`",
                    words->items[max], name);
    if (words->count < min)
        return fail(error, EINVAL, "an argument is missing: see `mayfly %s --help`", name);
    if (!call->job.tenant)
        TRY(set_text(&call->job.tenant, DEFAULT_TENANT, error));
    TRY(policy_load(&call->policy, error));
    call->front.places = &invocation->places;
    call->front.policy = &call->policy;
    call->front.on_held = say_held;
    TRY(call->front.cancel_fd = signals_watch(error));
    return 0;
}

int call_take_sandbox(struct call *call)
{
    return set_text(&call->job.sandbox, call->operands.words.items[0], &call->result.message);
}

int call_print_json(struct call *call, const json_t *value)
{
    CLEANUP(bytes_free) struct bytes line = {0};
    errno = -(json_append(&line, value)
                  ?: bytes_append_text(&line, "\n") ?: write_all(STDOUT_FILENO, line.data, line.size));
    return errno ? fail_errno(&call->result.message, "cannot print the JSON") : 0;
}

static void print_refusal(const struct result *result)
{
    json_auto_t *object = json_pack("{s{ss so}}", "error", "errno", result_errno_name(result),
                                    "message", result_words(&result->message));
    call_print_json(&(struct call){0}, object);
}

int call_end(const struct call *call, int status)
{
    if (status >= 0)
        return 0;
    if (call->json && result_errno_name(&call->result))
        print_refusal(&call->result);
    int code = give_up(&call->result.message);
    int signal = signals_take(call->front.cancel_fd);
    if (signal)
        return 128 + signal;
    return call->result.verdict == VERDICT_DENIED ? result_exit_code(&call->result) : code;
}

void call_free(struct call *call)
{
    job_free(&call->job);
    policy_free(&call->policy);
    operands_free(&call->operands);
    close_fd(&call->front.out_fd);
    close_fd(&call->front.cancel_fd);
    result_free(&call->result);
}
