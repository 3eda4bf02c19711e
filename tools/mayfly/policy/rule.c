/* Reads a policy's "rules". */
#include "mayfly/policy/rule.h"

#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/policy/parse.h"
#include "vmm/base/cleanup.h"

#define MAX_RULE_NAME_LENGTH 100

const char *const action_names[] = {"run", "flag", "approve", "deny", NULL};
const char *const part_names[] = {"code", "command", "env", "stdin", "files", NULL};
const char *const operation_names[] = {"run", "exec", "create", "fork", "cp", "port", NULL};

static int set_wanted(void *field, const char *text, struct error *error)
{
    bool wanted;
    TRY(set_flag(&wanted, text, error));
    *(enum wanted *)field = wanted ? WANTED_TRUE : WANTED_FALSE;
    return 0;
}

static int set_bit(unsigned *bits, const char *const *names, const char *text, struct error *error)
{
    int index = schema_choose(names, text, error);
    TRY(index);
    *bits |= 1u << index;
    return 0;
}

static int add_operation(void *field, const char *text, struct error *error)
{
    return set_bit(field, operation_names, text, error);
}

static int add_part(void *field, const char *text, struct error *error)
{
    return set_bit(field, part_names, text, error);
}

static int add_name(void *field, const char *text, struct error *error)
{
    AUTO_FREE char *name = NULL;
    TRY(set_name(&name, text, error));
    return set_appended(field, name, error);
}

/* By its main name, so that an alias hits too and a misspelling is a mistake. */
static int add_language(void *field, const char *text, struct error *error)
{
    CLEANUP(language_free) struct language language = {0};
    TRY(language_choose(&language, &(struct job){.lang = (char *)text}, "", error));
    return set_appended(field, language.name, error);
}

static int add_level(void *field, const char *text, struct error *error)
{
    const struct isolation *level;
    if (!text[0])
        return fail(error, EINVAL, "the value is empty");
    TRY(isolation_find(text, &level, error));
    return set_appended(field, level->name, error);
}

#define WHEN(name) offsetof(struct conditions, name)

static const struct schema_key condition_keys[] = {
    {"network", WHEN(network), .set = set_wanted},
    {"files", WHEN(files), .set = set_wanted},
    {"streamed_stdin", WHEN(streamed_stdin), .set = set_wanted},
    {"root", WHEN(root), .set = set_wanted},
    {"operation", WHEN(operations), .set = add_operation, .count = SOME_VALUES},
    {"tenant", WHEN(tenants), .set = add_name, .count = SOME_VALUES},
    {"isolation", WHEN(levels), .set = add_level, .count = SOME_VALUES},
    {"image", WHEN(images), .set = add_name, .count = SOME_VALUES},
    {"lang", WHEN(languages), .set = add_language, .count = SOME_VALUES},
    {"memory_above", WHEN(above.memory_bytes), .set = set_policy_memory},
    {"cpus_above", WHEN(above.cpus), .set = set_policy_count},
    {"timeout_above", WHEN(above.timeout_ns), .set = set_duration},
    {"disk_above", WHEN(above.disk_bytes), .set = set_policy_memory},
    {0},
};

static int read_conditions(void *field, const struct document *document, json_t *rule,
                           const char *key)
{
    json_t *object = json_object_get(rule, key);
    if (!json_is_object(object))
        return document_fail(document, rule, key,
                             "\"%s\" is an object, such as {\"network\": true}", key);
    return schema_read(field, condition_keys, document, object);
}

static int set_rule_name(void *field, const char *text, struct error *error)
{
    if (strlen(text) > MAX_RULE_NAME_LENGTH)
        return fail(error, EINVAL, "it must be at most %d bytes", MAX_RULE_NAME_LENGTH);
    return set_text(field, text, error);
}

static int set_action(void *field, const char *text, struct error *error)
{
    int index = schema_choose(action_names + ACTION_FLAG, text, error);
    TRY(index);
    *(enum action *)field = ACTION_FLAG + index;
    return 0;
}

static int set_pattern(void *field, const char *text, struct error *error)
{
    return pattern_compile(field, text, error);
}

#define RULE(name) offsetof(struct rule, name)

static const struct schema_key rule_keys[] = {
    {"name", RULE(name), .set = set_rule_name},
    {"action", RULE(action), .set = set_action},
    {"match", RULE(pattern), .set = set_pattern},
    {"in", RULE(parts), .set = add_part, .count = SOME_VALUES},
    {"when", RULE(when), .read = read_conditions},
    {"message", RULE(message), .set = set_text},
    {0},
};

static int read_rule(struct rule *rule, const struct document *document, json_t *object)
{
    TRY(schema_read(rule, rule_keys, document, object));
    if (!rule->name)
        return document_fail(document, object, NULL, "the rule needs a \"name\"");
    if (rule->action == ACTION_NONE)
        return document_fail(document, object, NULL,
                             "the rule needs an \"action\": deny, approve or flag");
    if (rule->parts && !rule->pattern)
        return document_fail(document, object, "in", "\"in\" needs a \"match\"");
    return 0;
}

int policy_read_rules(void *field, const struct document *document, json_t *root, const char *key)
{
    struct policy_file *file = field;
    json_t *list = json_object_get(root, key);
    bool are_objects = json_is_array(list);
    for (size_t i = 0; i < json_array_size(list); i++)
        are_objects &= json_is_object(json_array_get(list, i));
    if (!are_objects)
        return document_fail(document, root, key,
                             "\"%s\" is a list of objects, each with a \"name\" and an \"action\"",
                             key);
    if (!(file->rules = calloc(json_array_size(list) + 1, sizeof *file->rules)))
        return fail_errno(document->error, "cannot keep the policy");
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct rule *rule = &file->rules[file->rule_count++];
        TRY(read_rule(rule, document, json_array_get(list, i)));
        for (const struct rule *earlier = file->rules; earlier < rule; earlier++)
            if (strcmp(earlier->name, rule->name) == 0)
                return document_fail(document, json_array_get(list, i), "name",
                                     "two rules are named \"%s\": rename one",
                                     escaped(rule->name).text);
    }
    return 0;
}

void rule_free(struct rule *rule)
{
    free(rule->name);
    free(rule->message);
    pattern_free(rule->pattern);
    texts_free(&rule->when.tenants);
    texts_free(&rule->when.levels);
    texts_free(&rule->when.images);
    texts_free(&rule->when.languages);
}
