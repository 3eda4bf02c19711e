/* What the commands of mayfly-runtime share. */
#pragma once

#include "mayfly/command/options.h"

#define RUNTIME_NAME "mayfly-runtime"
#define OCI_VERSION "1.0.2"

/* The options that come before the command. What was not given is NULL. */
struct runtime {
    struct invocation invocation;
    char *root;
    char *log, *log_format;
    char *home, *policy, *tenant;
};

/* The `run` of a command is given the runtime's first member. */
static inline const struct runtime *runtime_of(const struct invocation *invocation)
{
    return (const struct runtime *)invocation;
}

/* Reads a command's options, and from `min` to `max` operands, of which the first is a container's
 * id. Returns 1 if it has printed the help. */
int runtime_read(const struct invocation *invocation, const struct option_group *groups,
                 struct operands *operands, size_t min, size_t max, struct error *error);

/* Adds a line to the file of --log, if there is one. */
void runtime_log(const struct runtime *runtime, const char *level, const char *text);

/* Returns the exit code for a command's status, and tells of a failure as engines expect. */
int runtime_finish(const struct invocation *invocation, int status, const struct error *error);

/* For options that mean nothing to a VM, and for --preserve-fds. */
setter set_ignored, set_no_descriptors;

extern const struct command runtime_create, runtime_run, runtime_start, runtime_exec, runtime_state,
    runtime_list, runtime_kill, runtime_delete, runtime_ps, runtime_pause, runtime_resume,
    runtime_update, runtime_features;
