/* The tools that a model is offered. One table gives both their schemas and the check of their
 * arguments, so a model can set nothing that it is not shown. */
#pragma once

#include "mayfly/fronts/mcp/session.h"

/* One call, whose arguments have the names and types of the tool's parameters. */
struct mcp_use {
    struct mcp_session *session;
    json_t *arguments;
    struct job_front front;
    json_t *content;
    struct result result;
};

/* Fails through the result, whose verdict is `invalid` until something sets it. */
typedef int mcp_action(struct mcp_use *use);

mcp_action mcp_run_code, mcp_create_sandbox, mcp_list_sandboxes, mcp_remove_sandbox;
mcp_action mcp_read_file, mcp_write_file;

/* NULL if there is none of that name. */
const struct mcp_tool *mcp_tool_find(const char *name);

/* These return MCP's results of tools/list and tools/call, or NULL if memory ran out. */
json_t *mcp_tools_list(void);
json_t *mcp_tool_call(const struct mcp_tool *tool, struct mcp_session *session, json_t *arguments,
                      int cancel_fd);
