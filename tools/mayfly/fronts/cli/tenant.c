/* mayfly tenant stop, lift and stops */
#include <stdio.h>

#include "mayfly/command/options.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/policy/stop.h"
#include "mayfly/run/lasting.h"
#include "vmm/base/cleanup.h"

static const struct setting reason_settings[] = {
    {"reason", 0, NULL, "TEXT", "for the audit log, and for the tenant's messages", set_text, 0},
    {0},
};

static const struct setting json_settings[] = {
    {"json", 0, NULL, NULL, "print a JSON array", set_flag, 0},
    {0},
};

static const struct command stop_command;

static int stop(const struct audit_subject *subject, const char *reason, struct error *error)
{
    TRY(stop_place(subject, reason, error));
    int removed = lasting_remove_running(subject, -1, error);
    if (removed < 0)
        return fail_within(error, removed, "the tenant is stopped, but a sandbox still runs");
    say("stopped %s; sandboxes removed: %d; undo with `mayfly tenant lift %s`", subject->tenant,
        removed, subject->tenant);
    return 0;
}

static int stop_or_lift(const struct invocation *invocation)
{
    bool stops = invocation->command == &stop_command;
    AUTO_FREE char *reason = NULL;
    CLEANUP(operands_free) struct operands operands = {0};
    const struct option_group groups[] = {{reason_settings, &reason}, {0}};
    struct error error;
    int status = options_read(invocation, groups + !stops, &operands, &error);
    if (status == 0 && operands.words.count != 1)
        status = fail(&error, EINVAL, "name one tenant");
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    const struct audit_subject subject = {.places = &invocation->places,
                                          .tenant = operands.words.items[0]};
    status = stops ? stop(&subject, reason, &error) : stop_lift(&subject, &error);
    return status < 0 ? give_up(&error) : 0;
}

static struct escaped_text text_at(const json_t *object, const char *key)
{
    return escaped(json_string_value(json_object_get(object, key)) ?: "-");
}

static int list_stops(const struct invocation *invocation)
{
    bool json = false;
    const struct option_group groups[] = {{json_settings, &json}, {0}};
    struct error error;
    int status = options_read(invocation, groups, NULL, &error);
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    json_auto_t *stops = stop_list(&invocation->places);
    if (json) {
        json_dumpf(stops, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        return 0;
    }
    size_t i;
    const json_t *each;
    json_array_foreach (stops, i, each)
        printf("%s  since %s, by %s: %s\n", text_at(each, "tenant").text,
               text_at(each, "time").text, text_at(each, "by").text, text_at(each, "reason").text);
    if (json_array_size(stops) == 0)
        say("no tenant is stopped");
    return 0;
}

static const struct command stop_command = {
    .name = "tenant stop",
    .summary = "End a tenant's jobs and running sandboxes, and refuse new ones",
    .usage = "[--reason TEXT] TENANT",
    .example = "  mayfly tenant stop acme --reason 'its agent is looping'\n",
    .run = stop_or_lift,
};

static const struct command lift_command = {
    .name = "tenant lift",
    .summary = "Let a stopped tenant work again",
    .usage = "TENANT",
    .example = "  mayfly tenant lift acme\n",
    .run = stop_or_lift,
};

static const struct command stops_command = {
    .name = "tenant stops",
    .summary = "List the tenants that are stopped",
    .usage = "[--json]",
    .example = "  mayfly tenant stops\n",
    .run = list_stops,
};

static const struct command *const parts[] = {&stop_command, &lift_command, &stops_command, NULL};

const struct command tenant_command = {
    .name = "tenant",
    .summary = "Stop all of a tenant's work, or lift that stop",
    .run = command_run_part,
    .parts = parts,
};
