/* The commands that this folder defines. */
#pragma once

#include "mayfly/command/command.h"

extern const struct command run_command, doctor_command, gc_command;
extern const struct command create_command, exec_command, cp_command, ps_command, rm_command;
extern const struct command snapshot_command, snapshots_command, fork_command, port_command;
extern const struct command pause_command, resume_command, extend_command, contexts_command;
extern const struct command logs_command, attach_command, send_command, kill_command, wait_command;
extern const struct command fs_command, tenant_command;
extern const struct command policy_command, approvals_command, approve_command, deny_command;
extern const struct command audit_command, audit_verify_command, audit_show_command;
