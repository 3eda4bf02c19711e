/* mayfly ps, snapshot and snapshots */
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/lasting.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/units.h"

#define MAX_COLUMNS 8

struct column {
    const char *title;
    const char *key; /* of a text, or of a number of bytes */
};

static const struct column sandbox_columns[] = {
    {"ID", "id"},
    {"TENANT", "tenant"},
    {"IMAGE", "image"},
    {"ISOLATION", "isolation"},
    {"MEMORY", "memory_bytes"},
    {"CREATED", "created"},
    {"EXPIRES", "expires"},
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

/* The heading is the row that does not exist. */
static struct escaped_text cell(const json_t *row, const struct column *column)
{
    const json_t *value = json_object_get(row, column->key);
    if (json_is_integer(value))
        return escaped(format_size((uint64_t)json_integer_value(value)).text);
    return escaped(row ? json_string_value(value) ?: "" : column->title);
}

static void print_row(const json_t *row, const struct column *columns, const int *widths)
{
    int owed = 0;
    for (size_t i = 0; columns[i].key; i++) {
        struct escaped_text text = cell(row, &columns[i]);
        if (text.text[0])
            owed -= printf("%*s%s", owed, "", text.text);
        owed += widths[i] + 2;
    }
    printf("\n");
}

static int print_rows(struct call *call, const json_t *rows, const struct column *columns)
{
    if (call->json) {
        CLEANUP(bytes_free) struct bytes text = {0};
        if (json_append(&text, rows) < 0)
            return fail(&call->result.message, ENOMEM, "there is no memory for the list");
        printf("%s\n", text.data);
        return 0;
    }
    int widths[MAX_COLUMNS] = {0};
    for (size_t row = 0; row <= json_array_size(rows); row++)
        for (size_t i = 0; columns[i].key; i++)
            widths[i] =
                MAX(widths[i], (int)strlen(cell(json_array_get(rows, row), &columns[i]).text));
    print_row(NULL, columns, widths);
    for (size_t row = 0; row < json_array_size(rows); row++)
        print_row(json_array_get(rows, row), columns, widths);
    return 0;
}

static int ps(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    bool all = false;
    const struct option_group groups[] = {
        {call_tenant_settings, &call}, {all_settings, &all}, {call_json_settings, &call}, {0}};
    json_auto_t *rows = json_array();
    int status = call_begin(&call, invocation, groups, 0, 0);
    status = status
                 ?: lasting_list(call.front.places, all ? NULL : call.job.tenant, rows,
                                 &call.result.message);
    return call_end(&call, status ?: print_rows(&call, rows, sandbox_columns));
}

static int snapshot(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    const struct option_group groups[] = {
        {call_tenant_settings, &call}, {policy_settings, &call.policy}, {0}};
    int status = call_begin(&call, invocation, groups, 2, 2);
    char **words = call.operands.words.items;
    status = status ?: set_text(&call.job.sandbox, words[0], &call.result.message);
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
        return print_rows(call, rows, snapshot_columns);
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
    .summary = "List the sandboxes that are up",
    .usage = "[OPTIONS]",
    .example = "  mayfly ps --json\n",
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
