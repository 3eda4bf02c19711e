/* mayfly approvals, approve and deny */
#include <stdio.h>

#include "mayfly/command/options.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/policy/approval.h"
#include "mayfly/policy/description.h"
#include "vmm/base/cleanup.h"

struct choices {
    char *tenant;
    char *reason;
    bool json;
};

static void choices_free(struct choices *choices)
{
    free(choices->tenant);
    free(choices->reason);
}

static const struct setting listing_settings[] = {
    {"tenant", 0, NULL, "NAME", "only this tenant's (default: all)", set_name,
     offsetof(struct choices, tenant)},
    {"json", 0, NULL, NULL, "print a JSON array", set_flag, offsetof(struct choices, json)},
    {0},
};

static const struct setting decision_settings[] = {
    {"reason", 0, NULL, "TEXT", "for the audit log, and for a denied job's message", set_text,
     offsetof(struct choices, reason)},
    {0},
};

static int print_list(const struct places *places, const struct choices *choices,
                      const struct texts *ids, struct error *error)
{
    if (ids->count > 1)
        return fail(error, EINVAL, "unexpected argument '%s': name one job, or none for all",
                    ids->items[1]);
    const char *id = ids->count ? ids->items[0] : NULL;
    json_auto_t *list = NULL;
    TRY(approval_list(places, choices->tenant, id, &list, error));
    if (id && json_array_size(list) == 0)
        return fail(error, ENOENT, "no job '%s' is held: see `mayfly approvals`", id);
    if (choices->json) {
        json_dumpf(list, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        return 0;
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        fputs(i > 0 ? "\n" : "", stdout);
        description_print_request(json_array_get(list, i), stdout);
    }
    if (json_array_size(list) == 0)
        say("no job is held");
    return 0;
}

static int list_approvals(const struct invocation *invocation)
{
    CLEANUP(choices_free) struct choices choices = {0};
    CLEANUP(operands_free) struct operands operands = {0};
    const struct option_group groups[] = {{listing_settings, &choices}, {0}};
    struct error error;
    int status = options_read(invocation, groups, &operands, &error)
                     ?: print_list(&invocation->places, &choices, &operands.words, &error);
    return status < 0 ? give_up(&error) : 0;
}

static int decide(const struct invocation *invocation)
{
    CLEANUP(choices_free) struct choices choices = {0};
    CLEANUP(operands_free) struct operands operands = {0};
    const struct option_group groups[] = {{decision_settings, &choices}, {0}};
    struct error error;
    int status = options_read(invocation, groups, &operands, &error);
    if (status == 0 && operands.words.count == 0)
        status = fail(&error, EINVAL, "the job's id is missing: see `mayfly approvals`");
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    const struct approval_decision decision = {
        .approve = invocation->command == &approve_command,
        .reason = choices.reason,
    };
    int code = 0;
    for (size_t i = 0; i < operands.words.count; i++)
        if (approval_decide(&invocation->places, operands.words.items[i], &decision, &error) < 0)
            code = give_up(&error);
    return code;
}

const struct command approvals_command = {
    .name = "approvals",
    .summary = "Show the jobs that are held, and exactly what each would run",
    .usage = "[OPTIONS] [ID]",
    .example = "  mayfly approvals | less\n",
    .run = list_approvals,
};

const struct command approve_command = {
    .name = "approve",
    .summary = "Let a held job run, once",
    .usage = "[OPTIONS] ID...",
    .example = "  mayfly approve 3f9c0a51d27be864\n",
    .run = decide,
};

const struct command deny_command = {
    .name = "deny",
    .summary = "Refuse a held job",
    .usage = "[OPTIONS] ID...",
    .example = "  mayfly deny --reason 'use the mirror' 3f9c0a51d27be864\n",
    .run = decide,
};
