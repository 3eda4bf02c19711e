/* mayfly policy check */
#include <string.h>

#include "mayfly/command/emulate.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/job_file.h"
#include "mayfly/fronts/cli/job_operands.h"
#include "mayfly/policy/description.h"
#include "mayfly/run/admission.h"
#include "vmm/base/cleanup.h"

struct policy_check {
    struct policy policy;
    struct job job;
    struct job_file file;
    bool json;
};

static void check_free(struct policy_check *check)
{
    policy_free(&check->policy);
    job_free(&check->job);
    job_file_free(&check->file);
}

static const struct setting check_settings[] = {
    {"json", 0, NULL, NULL, "print JSON", set_flag, offsetof(struct policy_check, json)},
    {0},
};

static json_t *text_of(const char *text)
{
    return json_text(text, strlen(text));
}

static json_t *describe_files(const struct policy *policy)
{
    json_t *list = json_array();
    for (const struct policy_file *file = policy->files; file < policy->files + POLICY_LAYERS;
         file++)
        if (file->path)
            json_array_append_new(list, json_pack("{s:o, s:I, s:I}", "path", text_of(file->path),
                                                  "rules", (json_int_t)file->rule_count, "tenants",
                                                  (json_int_t)file->tenant_count));
    return list;
}

static json_t *describe_hits(const struct hits *hits)
{
    json_t *list = json_array();
    for (const struct hit *hit = hits->items; hit < hits->items + hits->count; hit++)
        json_array_append_new(list,
                              json_pack("{s:s, s:o, s:s, s:o}", "name", hit->rule->name, "policy",
                                        text_of(hit->file->path), "action",
                                        action_names[hit->action], "reason", text_of(hit->reason)));
    return list;
}

static void print_files(const struct policy *policy)
{
    for (const struct policy_file *file = policy->files; file < policy->files + POLICY_LAYERS;
         file++)
        if (file->path)
            printf("%s is valid: %zu rule%s, %zu tenant%s\n", escaped(file->path).text,
                   file->rule_count, file->rule_count == 1 ? "" : "s", file->tenant_count,
                   file->tenant_count == 1 ? "" : "s");
    if (!policy->digest.text[0])
        printf("There is no policy.\n");
}

static void print_outcome(const struct gate *gate, enum action outcome, const struct error *denial)
{
    static const char *const sentences[ACTION_COUNT] = {
        [ACTION_NONE] = "The job would run.",
        [ACTION_FLAG] = "The job would run, and be flagged.",
        [ACTION_APPROVE] = "The job would be held for approval.",
        [ACTION_DENY] = "The job would be denied: ",
    };
    struct error why;
    text_escape(why.text, sizeof why.text, denial->text, strlen(denial->text));
    printf("%s%s\n", sentences[outcome], why.text);
    for (size_t i = 0; i < gate->hits.count; i++) {
        const struct hit *hit = &gate->hits.items[i];
        printf("  %s, by the rule \"%s\" in %s: %s\n", action_names[hit->action],
               escaped(hit->rule->name).text, escaped(hit->file->path).text, hit->reason);
    }
    if (outcome == ACTION_DENY)
        return;
    printf("It would have isolation '%s', and these limits:\n", gate->plan->level->name);
    json_auto_t *limits = description_of_limits(&gate->plan->task.limits);
    description_print(limits, stdout);
}

static int print_json(const struct policy *policy, json_t *more, struct error *error)
{
    json_auto_t *object =
        json_pack("{s:o, s:s?}", "policies", describe_files(policy), "policy_hash",
                  policy->digest.text[0] ? policy->digest.text : NULL);
    if (json_object_update_new(object, more) < 0)
        return fail(error, ENOMEM, "the host is out of memory");
    json_dumpf(object, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    return 0;
}

/* Returns the exit code. */
static int explain(const struct policy_check *check, const struct places *places,
                   struct error *error)
{
    bool is_json = check->file.path;
    const struct job_front front = {
        .places = places,
        .policy = &check->policy,
        .streams = {.input_fd = is_json ? -1 : STDIN_FILENO,
                    .output_fds = {is_json ? -1 : STDOUT_FILENO}},
        .cancel_fd = -1,
    };
    CLEANUP(admission_close) struct admission admission = {.operation = OPERATION_RUN};
    CLEANUP(result_free) struct result result = {0};
    bool is_denied = admission_judge(&admission, &check->job, &front, &result) < 0;
    if (is_denied && result.verdict != VERDICT_DENIED)
        return fail(error, EINVAL, "%s", result.message.text);
    enum action outcome = is_denied ? ACTION_DENY : admission.gate.hits.action;
    if (check->json) {
        TRY(print_json(&check->policy,
                       json_pack("{s:s, s:o?, s:o, s:s, s:o}", "outcome", action_names[outcome],
                                 "message", is_denied ? text_of(result.message.text) : NULL,
                                 "rules", describe_hits(&admission.gate.hits), "isolation",
                                 admission.plan.level->name, "limits",
                                 description_of_limits(&admission.plan.task.limits)),
                       error));
    } else {
        print_files(&check->policy);
        print_outcome(&admission.gate, outcome, &result.message);
    }
    return is_denied ? result_exit_code(&result) : 0;
}

static bool names_policy_by_option(char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, "--policy") == 0 || strncmp(*words, "--policy=", 9) == 0)
            return true;
    return false;
}

static int check_policy(const struct invocation *invocation, struct error *error)
{
    CLEANUP(check_free) struct policy_check check = {0};
    const struct option_group groups[] = {{job_file_settings, &check.file},
                                          {check_settings, &check},
                                          {policy_settings, &check.policy},
                                          {job_settings, &check.job},
                                          {0}};
    bool by_option = names_policy_by_option(invocation->arguments);
    CLEANUP(operands_free) struct operands operands = {.last_before_rest = by_option ? 1 : 2};
    int status = options_read(invocation, groups, &operands, error);
    if (status != 0)
        return MIN(status, 0);
    if (!check.policy.chosen_path)
        check.policy.chosen_path = operands_take_first(&operands);
    TRY(policy_load(&check.policy, error));
    const struct isolation *level;
    TRY(isolation_find(check.job.isolation, &level, error));
    check.policy.emulating = level->needs_virtualization && emulate_is_needed(invocation);

    if (check.file.path || operands.words.count > 0 || check.job.code.data || check.job.image) {
        TRY(job_take_operands(&check.job, &operands, error));
        if (check.file.path)
            TRY(job_file_read_job(&check.file, &check.job, error));
        return explain(&check, &invocation->places, error);
    }
    if (check.json)
        return print_json(&check.policy, json_object(), error);
    print_files(&check.policy);
    return 0;
}

static int policy(const struct invocation *invocation)
{
    struct invocation inner = *invocation;
    struct error error;
    const char *verb = invocation->arguments[0] ?: "";
    if (strcmp(verb, "check") == 0) {
        inner.arguments++;
    } else if (strcmp(verb, "--help") != 0 && strcmp(verb, "-h") != 0) {
        fail(&error, EINVAL, "the command is `mayfly policy check`: see `mayfly policy --help`");
        return give_up(&error);
    }
    int status = check_policy(&inner, &error);
    return status < 0 ? give_up(&error) : status;
}

const struct command policy_command = {
    .name = "policy",
    .summary = "Check a policy, and explain what it would do to a job",
    .usage = "check [POLICY]\n"
             "check POLICY [OPTIONS] FILE [ARG...] | -c CODE | -- COMMAND [ARG...]\n"
             "check POLICY [OPTIONS] --job FILE",
    .example =
        "  mayfly policy check policy.json --tenant acme --allow packages.example:443 fetch.py\n",
    .run = policy,
};
