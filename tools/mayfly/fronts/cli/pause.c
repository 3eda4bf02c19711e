/* mayfly pause, resume, extend and contexts */
#include "mayfly/run/pause.h"

#include <stddef.h>
#include <string.h>

#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/table.h"
#include "mayfly/run/contexts.h"

/* Reads the arguments of a command whose first operand is a sandbox. `more` may be NULL. */
static int begin(struct call *call, const struct invocation *invocation, const struct setting *more,
                 size_t min, size_t max)
{
    const struct option_group groups[] = {
        {call_tenant_settings, call}, {policy_settings, &call->policy}, {more, call}, {0}};
    return call_begin(call, invocation, groups, min, max) ?: call_take_sandbox(call);
}

static int pause_sandbox(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    int status = begin(&call, invocation, NULL, 1, 1);
    return call_end(&call, status ?: lasting_pause(&call.job, &call.front, &call.result));
}

static const struct setting resume_settings[] = {
    {"cold", 0, NULL, NULL, "boot its disk, without its processes", set_flag,
     offsetof(struct call, job.cold)},
    {0},
};

static int resume(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    int status = begin(&call, invocation, resume_settings, 1, 1);
    return call_end(&call, status ?: lasting_resume(&call.job, &call.front, &call.result));
}

static int extend(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    int64_t left_ns = 0;
    int status = begin(&call, invocation, NULL, 2, 2)
                     ?: set_duration(&left_ns, call.operands.words.items[1], &call.result.message);
    return call_end(&call, status ?: lasting_extend(&call.job, left_ns, &call.front, &call.result));
}

static int list_or_end_context(struct call *call)
{
    static const struct column columns[] = {{"NAME", "name"}, {"WORKDIR", "workdir"}, {0}};
    const struct texts *words = &call->operands.words;
    if (words->count == 1) {
        json_auto_t *rows = json_array();
        return contexts_list(&call->job, &call->front, rows, &call->result)
                   ?: table_print(call, rows, columns);
    }
    bool removes = strcmp(words->items[1], "rm") == 0;
    if (words->count != 3 || (!removes && strcmp(words->items[1], "restart") != 0))
        return fail(&call->result.message, EINVAL,
                    "after the ID, give `rm NAME` or `restart NAME`");
    return context_end(&call->job, words->items[2], removes ? CONTEXT_REMOVE : CONTEXT_RESTART,
                       &call->front, &call->result);
}

static int contexts(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    return call_end(&call, begin(&call, invocation, call_json_settings, 1, 3)
                               ?: list_or_end_context(&call));
}

const struct command pause_command = {
    .name = "pause",
    .summary = "Save a sandbox to the disk, and free its memory until its next use",
    .usage = "[OPTIONS] ID",
    .example = "  mayfly pause \"$id\"\n",
    .run = pause_sandbox,
};

const struct command resume_command = {
    .name = "resume",
    .summary = "Let a paused sandbox run on",
    .usage = "[OPTIONS] ID",
    .example = "  mayfly resume \"$id\"\n",
    .run = resume,
};

const struct command extend_command = {
    .name = "extend",
    .summary = "Move a sandbox's end to so long from now",
    .usage = "[OPTIONS] ID TIME",
    .example = "  mayfly extend \"$id\" 2h\n",
    .run = extend,
};

const struct command contexts_command = {
    .name = "contexts",
    .summary = "List, restart or remove a sandbox's kept interpreters",
    .usage = "[OPTIONS] ID\n"
             "[OPTIONS] ID restart|rm NAME",
    .example = "  mayfly contexts \"$id\" restart default\n",
    .run = contexts,
};
