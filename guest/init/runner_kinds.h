/* The interpreters that can be kept warm, and what each reads as it starts. */
#pragma once

#include <stdbool.h>

struct embedded_file {
    const char *start, *end;
};

/* Each list ends with NULL. */
struct runner_kind {
    const char *name;
    const char *command[4];       /* does nothing and exits, if the runner does not take hold */
    bool starts_in_root;          /* and gets the working folder as an argument */
    const char *loading_variable; /* NAME=VALUE, which makes the interpreter load the runner */
    struct embedded_file library;
    const char *script_path; /* a file that stays while the runner's process lives, or NULL */
    struct embedded_file script;
    const char *const *start_up_variables;   /* their beginnings, beside those of libc */
    const char *const *ruling_out_variables; /* even a runner that started with them would differ */
};

/* NULL if there is none of that name. */
const struct runner_kind *runner_kind_find(const char *name);
