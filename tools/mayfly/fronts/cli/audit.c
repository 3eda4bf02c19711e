/* mayfly audit */
#include "mayfly/fronts/cli/commands.h"

static const struct command *const parts[] = {&audit_verify_command, &audit_show_command, NULL};

const struct command audit_command = {
    .name = "audit",
    .summary = "Check or read the audit log",
    .run = command_run_part,
    .parts = parts,
};
