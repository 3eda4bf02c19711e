/* What a command of `mayfly` is, and what all commands share. */
#pragma once

#include <stdbool.h>

#include "mayfly/common/places.h"
#include "mayfly/common/setting.h"

/* What a command is started with. */
struct invocation {
    const struct command *command;
    struct places places;
    char **arguments; /* those after the command's name, ended by NULL */
    bool emulate;     /* by --emulate or MAYFLY_EMULATE */
};

struct command {
    const char *name;
    const char *parent; /* the program that has it, if that is not `mayfly` */
    const char *summary;
    const char *usage;   /* a line for each form, without "mayfly NAME " */
    const char *example; /* whole lines */
    int (*run)(const struct invocation *invocation); /* returns the exit code */
    /* If set, this program of the library gets the arguments, and only a name and summary are due.
     */
    const char *program;
    /* For command_run_part: ended by NULL, and each named as this one, a space and its own word. */
    const struct command *const *parts;
};

/* Those that are a `program`. */
extern const struct command image_command, serve_command, token_command;

/* The `run` of a command that has `parts`. It needs no usage or example of its own. */
int command_run_part(const struct invocation *invocation);

/* Becomes the command's `program`. Returns only with the exit code of a failure. */
int command_hand_over(const struct invocation *invocation);

/* For the main() of such a program: runs `command`, with the arguments after argv[0]. */
int command_run_handed_over(const struct command *command, char **arguments);

/* Flushes stdout, and returns `code` unless that fails. */
int command_finish(int code);

/* Prints "mayfly: " and one escaped line on stderr. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Tells the user that a job waits for approval. */
void say_held(const char *id, const char *why);

/* Says the error, and returns the exit code for a failure of Mayfly's own. */
int give_up(const struct error *error);
