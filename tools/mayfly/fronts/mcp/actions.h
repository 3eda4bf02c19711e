/* What each tool does. */
#pragma once

#include "mayfly/fronts/mcp/use.h"

/* code_actions.c */
mcp_action mcp_run_code, mcp_list_contexts, mcp_restart_context;

/* sandbox_actions.c */
mcp_action mcp_create_sandbox, mcp_list_sandboxes, mcp_remove_sandbox;
mcp_action mcp_pause_sandbox, mcp_resume_sandbox, mcp_extend_sandbox;

/* process_actions.c */
mcp_action mcp_start_process, mcp_list_processes, mcp_read_process, mcp_write_process;
mcp_action mcp_kill_process;

/* file_actions.c */
mcp_action mcp_read_file, mcp_write_file, mcp_list_files, mcp_stat_file, mcp_make_folder;
mcp_action mcp_move_file, mcp_remove_file, mcp_watch_folder;
