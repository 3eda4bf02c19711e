/* MCP's stdio transport: one message on each line. */
#pragma once

#include "mayfly/fronts/mcp/session.h"

/* Serves until stdin has ended and its calls are answered. If stdout's reader leaves or `stop_fd`
 * is readable, it cancels the calls instead. SIGPIPE must be ignored. */
int mcp_serve(struct mcp_session *session, int stop_fd, struct error *error);
