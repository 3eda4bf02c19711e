/* Describing the catalog's tools, and calling them. */
#pragma once

#include "mayfly/fronts/mcp/catalog.h"

/* NULL if there is none of that name. */
const struct mcp_tool *mcp_tool_find(const char *name);

/* These return MCP's results of tools/list and tools/call, or NULL if memory ran out. `structured`
 * says whether the client's revision has structured content. Of `front`, a call takes only
 * `cancel_fd` and `on_held`. */
json_t *mcp_tools_list(const struct mcp_session *session, bool structured);
json_t *mcp_tool_call(const struct mcp_tool *tool, struct mcp_session *session, json_t *arguments,
                      bool structured, struct job_front front);
