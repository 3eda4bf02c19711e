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
    bool stateless;
};

void mcp_request_read(struct mcp_request *request, const struct mcp_session *session,
                      const char *line, size_t size);
void mcp_request_free(struct mcp_request *request);

/* Takes `result`. If that is NULL, the reply says that memory ran out. */
json_t *mcp_reply(const struct mcp_request *request, json_t *result);

/* `id` is NULL if it could not be read. */
json_t *mcp_error(json_t *id, enum rpc_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
