/* Tool calls in progress. Each runs on a thread of its own, once one of the session's slots is
 * free. Only one thread may use these functions. */
#pragma once

#include "mayfly/fronts/mcp/protocol.h"

/* Starts with its first two fields. */
struct mcp_calls {
    struct mcp_session *session;
    int ended_fd; /* an eventfd, which becomes readable when there is something to collect */
    struct mcp_call *items[MCP_MAX_CALLS]; /* oldest first */
    size_t count;
};

/* Takes what is in `request`, unless there is no room for it. */
int mcp_calls_add(struct mcp_calls *calls, struct mcp_request *request);

/* Cancels the call with this id, or every call for NULL. It then gets no reply. */
void mcp_calls_cancel(struct mcp_calls *calls, const json_t *id);

/* Takes `reply`, which may be NULL, and returns what there is to send. For a request of a batch,
 * that is nothing until no call of that batch is left. */
json_t *mcp_calls_gather(const struct mcp_calls *calls, json_t *batch, json_t *reply);

/* Appends a notification for each call whose client has asked for progress. */
int mcp_calls_report(struct mcp_calls *calls, json_t *notifications);

/* Starts what can start, and returns what there is to send for a call that has ended, or NULL if
 * nothing is left. */
json_t *mcp_calls_collect(struct mcp_calls *calls);
