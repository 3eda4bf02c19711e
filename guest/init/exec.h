/* The child's side of process_spawn: it sheds all that is the agent's, and becomes the command. */
#pragma once

#include "guest/init/process.h"

_Noreturn void exec_command(const struct process *process, const struct job_command *command,
                            const struct user *user, const struct spawn_options *options);
