/* MCP's messages, in the revisions that begin with a handshake and in those that have none. */
#pragma once

#include "mayfly/fronts/mcp/session.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_SUCH_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* What one message asks of the server: at most one of the three. Starts as all zeros. */
struct mcp_request {
    json_t *reply;               /* to send at once */
    json_t *cancelled_id;        /* of a call to give up */
    const struct mcp_tool *tool; /* to call, with the rest */
    json_t *arguments;
    json_t *id;
    json_t *progress_token; /* or NULL */
    const char *revision;
    json_t *batch; /* the replies so far to the batch that it came in, or NULL */
};

/* The newest revision that has a handshake, which is assumed until there has been one. */
extern const char *const mcp_usual_revision;

bool mcp_has_batches(const char *revision);
bool mcp_has_structured_content(const char *revision);

/* `revision` is the connection's, and a handshake changes it. Set the request's `batch` first. */
void mcp_request_read(struct mcp_request *request, const struct mcp_session *session,
                      const char **revision, const json_t *message);
void mcp_request_free(struct mcp_request *request);

/* Takes `result`. If that is NULL, the reply says that memory ran out. */
json_t *mcp_reply(const struct mcp_request *request, json_t *result);

/* `id` is NULL if it could not be read. */
json_t *mcp_error(json_t *id, enum rpc_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The notification for a request with a `progress_token`. `step` must grow each time. */
json_t *mcp_progress(const struct mcp_request *request, unsigned step, const char *words);
