#include "mayfly/command/options.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

#define NEAR_ENOUGH 3

struct reader {
    const struct invocation *invocation;
    const struct option_group *groups;
    char **next;
    struct error *error;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): two of the arguments are names to declare. */
#define FOR_EACH_OPTION(groups, group, setting)                                              \
    for (const struct option_group *group = (groups); (group)->settings; (group)++)          \
        for (const struct setting *setting = (group)->settings; (setting)->set; (setting)++) \
            if ((setting)->option)

/* Of two options with one name, the first is the one that is read. */
static bool is_offered(const struct option_group *groups, const char *option)
{
    FOR_EACH_OPTION(groups, group, setting)
    {
        if (strcmp(setting->option, option) == 0)
            return setting->help != NULL;
    }
    return false;
}
/* NOLINTEND(bugprone-macro-parentheses) */

static const char *parent_of(const struct command *command)
{
    return command->parent ?: "mayfly";
}

static void print_help(const struct command *command, const struct option_group *groups)
{
    printf("%s.\n\nUsage:\n", command->summary);
    const char *form = command->usage;
    do {
        int length = (int)strcspn(form, "\n");
        printf("  %s %s %.*s\n", parent_of(command), command->name, length, form);
        form += length + (form[length] == '\n');
    } while (*form);
    printf("\nOptions:\n");
    FOR_EACH_OPTION(groups, group, setting)
    {
        if (!is_offered(groups, setting->option))
            continue;
        char letter[] = {'-', setting->letter, ',', '\0'}, name[48];
        snprintf(name, sizeof name, "%s %s", setting->option, setting->value_name ?: "");
        printf("  %-3s --%-22s %s\n", setting->letter ? letter : "", name, setting->help);
    }
    printf("  -h, --%-22s %s\n\nExample:\n%s", "help", "show this", command->example);
}

static int apply(struct reader *reader, const struct option_group *group,
                 const struct setting *setting, const char *value)
{
    if (!value && setting->value_name && !*reader->next)
        return fail(reader->error, EINVAL, "--%s needs a value: %s", setting->option,
                    setting->value_name);
    if (!value)
        value = setting->value_name ? *reader->next++ : "true";
    int status = setting->set((char *)group->target + setting->offset, value, reader->error);
    return status < 0 ? fail_within(reader->error, status, "--%s", setting->option) : 0;
}

static int refuse_unknown(const struct reader *reader, const char *word)
{
    char name[64];
    const char *bare = word + strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(bare, "="), bare);
    const char *nearest = NULL;
    size_t min = MIN(NEAR_ENOUGH, strlen(name) / 2 + 1);
    FOR_EACH_OPTION(reader->groups, group, setting)
    {
        size_t distance = text_distance(name, setting->option);
        if (strlen(name) > 2 && strncmp(name, setting->option, strlen(name)) == 0)
            distance = MIN(distance, 1);
        if (distance < min && is_offered(reader->groups, setting->option)) {
            min = distance;
            nearest = setting->option;
        }
    }
    int shown = (int)strcspn(word, "="); /* its value may hold a password */
    if (nearest)
        return fail(reader->error, EINVAL, "unknown option %.*s: did you mean --%s?", shown, word,
                    nearest);
    return fail(reader->error, EINVAL, "unknown option %.*s: see `%s %s --help`", shown, word,
                parent_of(reader->invocation->command), reader->invocation->command->name);
}

static int read_long(struct reader *reader, const char *word)
{
    const char *name = word + 2;
    size_t length = strcspn(name, "=");
    FOR_EACH_OPTION(reader->groups, group, setting)
    {
        if (strlen(setting->option) == length && strncmp(setting->option, name, length) == 0)
            return apply(reader, group, setting, name[length] ? name + length + 1 : NULL);
    }
    return refuse_unknown(reader, word);
}

/* Flags can share a dash, and the last letter can have its value attached. */
static int read_letters(struct reader *reader, const char *word, const char *letters)
{
    FOR_EACH_OPTION(reader->groups, group, setting)
    {
        if (setting->letter != letters[0])
            continue;
        if (setting->value_name)
            return apply(reader, group, setting, letters[1] ? letters + 1 : NULL);
        TRY(apply(reader, group, setting, NULL));
        return letters[1] ? read_letters(reader, word, letters + 1) : 0;
    }
    return refuse_unknown(reader, word);
}

static int add_operand(struct reader *reader, struct operands *operands, const char *word)
{
    if (!operands)
        return fail(reader->error, EINVAL, "unexpected argument '%s': see `%s %s --help`", word,
                    parent_of(reader->invocation->command), reader->invocation->command->name);
    return set_appended(&operands->words, word, reader->error);
}

int options_read(const struct invocation *invocation, const struct option_group *groups,
                 struct operands *operands, struct error *error)
{
    struct reader reader = {invocation, groups, invocation->arguments, error};
    bool options_ended = false;
    while (*reader.next) {
        const char *word = *reader.next++;
        if (options_ended || word[0] != '-' || !word[1]) {
            TRY(add_operand(&reader, operands, word));
            options_ended |= operands->words.count == operands->last_before_rest;
        } else if (strcmp(word, "--") == 0 && operands) {
            options_ended = operands->has_dashes = true;
            operands->before_dashes = operands->words.count;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(invocation->command, groups);
            return 1;
        } else {
            TRY(word[1] == '-' ? read_long(&reader, word) : read_letters(&reader, word, word + 1));
        }
    }
    return 0;
}

void operands_free(struct operands *operands)
{
    texts_free(&operands->words);
}
