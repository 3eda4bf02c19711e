/* Commands that live in programs of their own, and both ends of the way there. */
#include <stdio.h>
#include <string.h>

#include "mayfly/command/command.h"
#include "mayfly/common/texts.h"
#include "mayfly/job/result.h"
#include "vmm/base/cleanup.h"

const struct command image_command = {
    .name = "image",
    .summary = "Import, build, list and remove images",
    .program = "mayfly-image",
};

const struct command serve_command = {
    .name = "serve",
    .summary = "Take jobs over HTTP",
    .program = "mayfly-serve",
};

const struct command token_command = {
    .name = "token",
    .summary = "Add, list and revoke the service's tokens",
    .program = "mayfly-token",
};

static int hand_over(const struct invocation *invocation, struct error *error)
{
    struct path program;
    TRY(path_format(&program, error, "%s/%s", invocation->places.library.text,
                    invocation->command->program));
    CLEANUP(texts_free) struct texts argv = {0};
    TRY(set_appended(&argv, program.text, error));
    for (char **word = invocation->arguments; *word; word++)
        TRY(set_appended(&argv, *word, error));
    if (!invocation->emulate || setenv("MAYFLY_EMULATE", "1", 1) == 0)
        execv(program.text, argv.items);
    return fail(error, errno, "cannot start %s: %s; run `make`, or install Mayfly again",
                program.text, strerror(errno));
}

int command_hand_over(const struct invocation *invocation)
{
    struct error error;
    hand_over(invocation, &error);
    return give_up(&error);
}

int command_run_handed_over(const struct command *command, char **arguments)
{
    struct invocation invocation = {
        .command = command,
        .arguments = arguments,
        .emulate = strcmp(getenv("MAYFLY_EMULATE") ?: "", "1") == 0,
    };
    struct error error;
    return places_find(&invocation.places, &error) < 0 ? give_up(&error)
                                                       : command->run(&invocation);
}

int command_finish(int code)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    say("cannot write to stdout: %s", strerror(errno));
    return EXIT_CODE_MAYFLY;
}
