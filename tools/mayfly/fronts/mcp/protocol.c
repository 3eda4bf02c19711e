#include "mayfly/fronts/mcp/protocol.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/common/version.h"
#include "mayfly/fronts/mcp/tools.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define META "io.modelcontextprotocol/"
#define STATELESS_VERSION "2026-07-28"

/* Newest first. */
#define NEWEST_HANDSHAKE "2025-11-25"
static const char *const handshake_versions[] = {NEWEST_HANDSHAKE, "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};
const char *const mcp_usual_revision = NEWEST_HANDSHAKE;

bool mcp_has_batches(const char *revision)
{
    return strcmp(revision, "2025-03-26") == 0;
}

bool mcp_has_structured_content(const char *revision)
{
    return strcmp(revision, "2025-06-18") >= 0;
}

static bool is_stateless(const struct mcp_request *request)
{
    return strcmp(request->revision, STATELESS_VERSION) == 0;
}

static json_t *server_info(void)
{
    return json_pack("{ss ss}", "name", "mayfly", "version", MAYFLY_VERSION);
}

json_t *mcp_error(json_t *id, enum rpc_code code, const char *format, ...)
{
    struct error words;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words.text, sizeof words.text, format, arguments);
    va_end(arguments);
    return json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", json_text(words.text, strlen(words.text)));
}

json_t *mcp_reply(const struct mcp_request *request, json_t *result)
{
    if (!result)
        return mcp_error(request->id, RPC_INTERNAL_ERROR, "out of memory");
    if (is_stateless(request))
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", server_info()));
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", request->id, "result", result);
}

json_t *mcp_progress(const struct mcp_request *request, unsigned step, const char *words)
{
    bool has_message = strcmp(request->revision, "2025-03-26") >= 0;
    return json_pack("{ss ss s{sO sI so*}}", "jsonrpc", "2.0", "method", "notifications/progress",
                     "params", "progressToken", request->progress_token, "progress",
                     (json_int_t)step, "message",
                     has_message ? json_text(words, strlen(words)) : NULL);
}

/* What `initialize` and `server/discover` both say. Takes `more`. */
static json_t *introduce(const struct mcp_session *session, json_t *more)
{
    const struct policy *policy = &session->policy;
    const char *tenant = session->defaults.tenant;
    uint64_t timeout_ns =
        MIN((uint64_t)session->max.timeout_ns, policy_ceiling(policy, tenant, max.timeout_ns));
    uint64_t memory_bytes =
        MIN(session->max.memory_bytes, policy_ceiling(policy, tenant, max.memory_bytes));
    json_t *instructions = json_sprintf(
        "Code runs apart from the user's computer and its files, for at most %s a call, with at "
        "most %s of memory. %s",
        format_duration((int64_t)timeout_ns).text, format_size(memory_bytes).text,
        session->defaults.allow.count ? "It reaches only the hosts that the user has allowed."
                                      : "It has no network, so it cannot download packages.");
    json_object_update_new(
        more, json_pack("{s{s{}} so}", "capabilities", "tools", "instructions", instructions));
    return more;
}

static json_t *initialize(const struct mcp_session *session, const json_t *params,
                          const char **revision)
{
    *revision = mcp_usual_revision;
    for (size_t i = 0; i < ARRAY_LENGTH(handshake_versions); i++)
        if (strcmp(json_string_at(params, "protocolVersion"), handshake_versions[i]) == 0)
            *revision = handshake_versions[i];
    return introduce(
        session, json_pack("{ss so}", "protocolVersion", *revision, "serverInfo", server_info()));
}

/* Asking again costs nothing, and the next server may have other options. */
static json_t *uncached(const struct mcp_request *request, json_t *result)
{
    if (is_stateless(request))
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    return result;
}

static json_t *refuse_version(json_t *id, const char *version)
{
    json_t *reply = mcp_error(id, RPC_UNSUPPORTED_VERSION, "unsupported protocol version");
    json_object_set_new(
        json_object_get(reply, "error"), "data",
        json_pack("{s[s] ss}", "supported", STATELESS_VERSION, "requested", version));
    return reply;
}

static json_t *read_call(struct mcp_request *request, const json_t *params)
{
    json_t *arguments = json_object_get(params, "arguments");
    if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        return mcp_error(request->id, RPC_INVALID_PARAMS, "\"arguments\" must be an object");
    if (!(request->tool = mcp_tool_find(json_string_at(params, "name"))))
        return mcp_error(request->id, RPC_INVALID_PARAMS, "there is no tool '%s': see tools/list",
                         escaped(json_string_at(params, "name")).text);
    json_t *token = json_object_get(json_object_get(params, "_meta"), "progressToken");
    if (json_is_string(token) || json_is_number(token))
        request->progress_token = json_incref(token);
    request->arguments = json_is_object(arguments) ? json_incref(arguments) : json_object();
    return NULL;
}

/* Returns the refusal, if the request has no handshake and does not describe itself. */
static json_t *read_revision(struct mcp_request *request, const json_t *meta, bool discovering)
{
    const char *version = json_string_at(meta, META "protocolVersion");
    if (!json_object_get(meta, META "protocolVersion") && !discovering)
        return NULL;
    if (version[0] && strcmp(version, STATELESS_VERSION) != 0)
        return refuse_version(request->id, version);
    if (!version[0] || !json_is_object(json_object_get(meta, META "clientCapabilities")))
        return mcp_error(request->id, RPC_INVALID_PARAMS, "\"_meta\" needs \"" META "%s\"",
                         version[0] ? "clientCapabilities" : "protocolVersion");
    request->revision = STATELESS_VERSION;
    return NULL;
}

static json_t *answer(struct mcp_request *request, const struct mcp_session *session,
                      const char **revision, const char *method, const json_t *params)
{
    if (strcmp(method, "initialize") == 0)
        return request->batch
                   ? mcp_error(request->id, RPC_INVALID_REQUEST, "initialize cannot be in a batch")
                   : mcp_reply(request, initialize(session, params, revision));
    bool discovering = strcmp(method, "server/discover") == 0;
    json_t *refusal = read_revision(request, json_object_get(params, "_meta"), discovering);
    if (refusal)
        return refusal;
    if (discovering) {
        json_t *versions = json_pack("{s[s]}", "supportedVersions", STATELESS_VERSION);
        return mcp_reply(request, uncached(request, introduce(session, versions)));
    }
    if (strcmp(method, "ping") == 0 && !is_stateless(request))
        return mcp_reply(request, json_object());
    if (strcmp(method, "tools/list") == 0) {
        json_t *tools = mcp_tools_list(session, mcp_has_structured_content(request->revision));
        return mcp_reply(request, uncached(request, tools));
    }
    if (strcmp(method, "tools/call") == 0)
        return read_call(request, params);
    return mcp_error(request->id, RPC_NO_SUCH_METHOD, "there is no method '%s'",
                     escaped(method).text);
}

void mcp_request_read(struct mcp_request *request, const struct mcp_session *session,
                      const char **revision, const json_t *message)
{
    request->revision = *revision;
    const char *method = json_string_at(message, "method");
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    if (json_is_string(id) || json_is_number(id))
        request->id = json_incref(id);
    /* Answering an answer could go on for ever. */
    if (!method[0] && (json_object_get(message, "result") || json_object_get(message, "error")))
        return;
    if (!method[0] || strcmp(json_string_at(message, "jsonrpc"), "2.0") != 0 || id != request->id)
        request->reply = mcp_error(request->id, RPC_INVALID_REQUEST,
                                   "send one JSON-RPC 2.0 request or notification on each line");
    else if (id)
        request->reply = answer(request, session, revision, method, params);
    else if (strcmp(method, "notifications/cancelled") == 0)
        request->cancelled_id = json_incref(json_object_get(params, "requestId"));
}

void mcp_request_free(struct mcp_request *request)
{
    json_decref(request->reply);
    json_decref(request->cancelled_id);
    json_decref(request->arguments);
    json_decref(request->id);
    json_decref(request->progress_token);
    json_decref(request->batch);
    *request = (struct mcp_request){0};
}
