/* Finds the command's program and runs it, as a shell would. */
#pragma once

#include "guest/init/command.h"

#define PROGRAM_CANNOT_RUN 126
#define PROGRAM_NOT_FOUND 127

/* Returns only if that fails, with one of the two exit codes, once it has given the reason on
 * stderr. A text file that does not begin with #! goes to /bin/sh, and no other file does. */
int program_exec(const struct job_command *command);
