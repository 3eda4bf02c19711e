/* Commands that are a choice of others, such as `mayfly audit verify`. */
#include <stdio.h>
#include <string.h>

#include "mayfly/command/command.h"
#include "mayfly/job/result.h"

static const char *verb_of(const struct command *whole, const struct command *part)
{
    return part->name + strlen(whole->name) + 1;
}

static void print_help(const struct command *whole, FILE *to)
{
    fprintf(to, "%s.\n\nUsage:\n  mayfly %s COMMAND [OPTIONS]\n\nCommands:\n", whole->summary,
            whole->name);
    for (const struct command *const *part = whole->parts; *part; part++)
        fprintf(to, "  %-10s %s\n", verb_of(whole, *part), (*part)->summary);
    if (whole->parts[0])
        fprintf(to, "\nExample:\n%s", whole->parts[0]->example);
}

int command_run_part(const struct invocation *invocation)
{
    const struct command *whole = invocation->command;
    const char *word = invocation->arguments[0];
    if (!word || !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help")) {
        print_help(whole, word ? stdout : stderr);
        return word ? 0 : EXIT_CODE_MAYFLY;
    }
    const char *verb = !strcmp(word, "list") ? "ls" : !strcmp(word, "remove") ? "rm" : word;
    for (const struct command *const *part = whole->parts; *part; part++) {
        if (strcmp(verb_of(whole, *part), verb) != 0)
            continue;
        struct invocation inner = *invocation;
        inner.command = *part;
        inner.arguments++;
        return (*part)->run(&inner);
    }
    say("unknown command '%s %s': see `mayfly %s --help`", whole->name, word, whole->name);
    return EXIT_CODE_MAYFLY;
}
