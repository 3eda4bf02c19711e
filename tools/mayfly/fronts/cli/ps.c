/* mayfly ps, snapshot and snapshots */
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/table.h"
#include "mayfly/run/processes.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/units.h"

static const struct column sandbox_columns[] = {
    {"ID", "id"},
    {"TENANT", "tenant"},
    {"IMAGE", "image"},
    {"ISOLATION", "isolation"},
    {"MEMORY", "memory_bytes"},
    {"CREATED", "created"},
    {"EXPIRES", "expires"},
    {"STATE", "state"},
    {"LABELS", "labels"},
    {0},
};

static const struct column process_columns[] = {
    {"PID", "pid"},
    {"STATE", "state"},
    {"VERDICT", "verdict"},
    {"EXIT", "exit_code"},
    {"STARTED", "started"},
    {"COMMAND", "command"},
    {0},
};

static const struct column snapshot_columns[] = {
    {"NAME", "name"},       {"TENANT", "tenant"},   {"IMAGE", "image"}, {"MEMORY", "memory_bytes"},
    {"SIZE", "size_bytes"}, {"CREATED", "created"}, {"", "problem"},    {0},
};

static const struct setting all_settings[] = {
    {"all-tenants", 0, NULL, NULL, "list those of every tenant", set_flag, 0},
    {0},
};

static const struct setting filter_settings[] = {
    {"label", 'l', NULL, "KEY[=VALUE]", "list only those that have it; repeatable", set_appended,
     offsetof(struct job, labels)},
    {0},
};

static int list_running(struct call *call, bool all)
{
    json_auto_t *rows = json_array();
    if (call->operands.words.count == 0) {
        TRY(lasting_list(call->front.places, all ? NULL : call->job.tenant, &call->job.labels, rows,
                         &call->result.message));
        return table_print(call, rows, sandbox_columns);
    }
    if (all || call->job.labels.count > 0)
        return fail(&call->result.message, EINVAL,
                    "--label and --all-tenants choose sandboxes: leave out the ID");
    TRY(call_take_sandbox(call));
    TRY(processes_list(&call->job, &call->front, rows, &call->result));
    return table_print(call, rows, process_columns);
}

static int ps(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    bool all = false;
    const struct option_group groups[] = {
        {filter_settings, &call.job},    {call_tenant_settings, &call}, {all_settings, &all},
        {policy_settings, &call.policy}, {call_json_settings, &call},   {0}};
    return call_end(&call, call_begin(&call, invocation, groups, 0, 1) ?: list_running(&call, all));
}

static int snapshot(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    const struct option_group groups[] = {
        {call_tenant_settings, &call}, {policy_settings, &call.policy}, {0}};
    int status = call_begin(&call, invocation, groups, 2, 2);
    char **words = call.operands.words.items;
    status = status ?: call_take_sandbox(&call);
    return call_end(&call,
                    status ?: lasting_snapshot(&call.job, words[1], &call.front, &call.result));
}

static int list_or_remove(struct call *call, bool all)
{
    struct error *error = &call->result.message;
    const struct texts *words = &call->operands.words;
    if (words->count == 0 || (words->count == 1 && strcmp(words->items[0], "ls") == 0)) {
        json_auto_t *rows = json_array();
        TRY(snapshot_list(call->front.places, all ? NULL : call->job.tenant, rows, error));
        return table_print(call, rows, snapshot_columns);
    }
    if (strcmp(words->items[0], "rm") != 0 || words->count < 2 || all)
        return fail(error, EINVAL, "use `mayfly snapshots`, or `mayfly snapshots rm NAME`");
    for (size_t i = 1; i < words->count; i++)
        TRY(lasting_remove_snapshot(call->front.places, call->job.tenant, NULL, words->items[i],
                                    error));
    return 0;
}

static int snapshots(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    bool all = false;
    const struct option_group groups[] = {
        {call_tenant_settings, &call}, {all_settings, &all}, {call_json_settings, &call}, {0}};
    int status = call_begin(&call, invocation, groups, 0, SIZE_MAX);
    return call_end(&call, status ?: list_or_remove(&call, all));
}

const struct command ps_command = {
    .name = "ps",
    .summary = "List the sandboxes, or the detached processes of one",
    .usage = "[OPTIONS] [ID]",
    .example = "  mayfly ps --label task=7 --json\n  mayfly ps \"$id\"\n",
    .run = ps,
};

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "Save a sandbox's memory, processes and disk under a name",
    .usage = "[OPTIONS] ID NAME",
    .example = "  mayfly snapshot \"$id\" prepared\n"
               "  mayfly run --from prepared -- make test\n",
    .run = snapshot,
};

const struct command snapshots_command = {
    .name = "snapshots",
    .summary = "List or remove snapshots",
    .usage = "[OPTIONS]\n"
             "[OPTIONS] rm NAME...",
    .example = "  mayfly snapshots rm prepared\n",
    .run = snapshots,
};
