#include "mayfly/fronts/service/e2b/connect.h"

#include <endian.h>
#include <string.h>

#include "mayfly/common/base64.h"
#include "mayfly/common/json.h"
#include "mayfly/fronts/service/e2b/access.h"
#include "mayfly/fronts/service/route.h"
#include "vmm/base/io.h"

#define ENVELOPE_BYTES 5 /* flags, and a big-endian length */
#define FLAG_END 2
#define BASIC "Basic "

static bool is_stream(const struct request *request)
{
    const char *type = request_header(request, "Content-Type") ?: "";
    return strncasecmp(type, "application/connect+", strlen("application/connect+")) == 0;
}

int connect_read(struct request *request, json_t **message)
{
    if (strstr(request_header(request, "Content-Type") ?: "", "proto"))
        return refuse(request, PROBLEM_BAD_REQUEST, "Mayfly takes only JSON, and no protobuf");
    if (!is_stream(request))
        return request_json(request, message);
    const struct bytes whole = request->body;
    uint32_t length = 0;
    if (whole.size >= ENVELOPE_BYTES)
        memcpy(&length, whole.data + 1, sizeof length);
    if (whole.size < ENVELOPE_BYTES || whole.data[0] != 0 ||
        be32toh(length) != whole.size - ENVELOPE_BYTES)
        return refuse(request, PROBLEM_BAD_REQUEST, "the body must be one uncompressed message");
    request->body.data += ENVELOPE_BYTES;
    request->body.size -= ENVELOPE_BYTES;
    int status = request_json(request, message);
    request->body = whole;
    return status;
}

int connect_read_user(struct request *request, char **user)
{
    const char *header = request_header(request, "Authorization");
    if (!header || strncasecmp(header, BASIC, strlen(BASIC)) != 0)
        return 0;
    CLEANUP(bytes_free) struct bytes login = {0};
    header += strlen(BASIC);
    if (base64_append_decoded(&login, header, strlen(header)) < 0 || login.size == 0)
        return refuse(request, PROBLEM_BAD_REQUEST, "Authorization is not base64");
    size_t length = strcspn(login.data, ":");
    return length == 0 || (*user = strndup(login.data, length)) ? 0 : -ENOMEM;
}

int64_t connect_header_ns(const struct request *request, const char *name, int64_t unit_ns)
{
    long long count = strtoll(request_header(request, name) ?: "0", NULL, 10);
    return MIN(MAX(count, 0), INT32_MAX) * unit_ns;
}

int connect_begin(struct sandbox_feed **feed, struct request *request,
                  int (*fill)(struct feed *feed))
{
    TRY(sandbox_feed_begin(feed, request, fill));
    int64_t asked_ns = connect_header_ns(request, "Keepalive-Ping-Interval", NS_PER_SECOND);
    (*feed)->keep_alive_ns = MIN(asked_ns ?: INT64_MAX, FEED_KEEP_ALIVE_NS);
    (*feed)->checked_ns = monotonic_ns();
    return 0;
}

static int add_envelope(struct bytes *to, char flags, json_t *message)
{
    json_auto_t *owned = message;
    size_t start = to->size;
    TRY(bytes_append(to, (char[ENVELOPE_BYTES]){flags}, ENVELOPE_BYTES));
    TRY(json_append(to, owned));
    uint32_t length = htobe32((uint32_t)(to->size - start - ENVELOPE_BYTES));
    memcpy(to->data + start + 1, &length, sizeof length);
    return 0;
}

int connect_add(struct feed *feed, json_t *message)
{
    return add_envelope(&feed->ready, 0, message);
}

static json_t *make_error(const char *code, const char *cause)
{
    return json_pack("{ss ss}", "code", code, "message", cause);
}

int connect_end(struct feed *feed, const char *code, const char *cause)
{
    json_t *end = code ? json_pack("{so}", "error", make_error(code, cause)) : json_object();
    return add_envelope(&feed->ready, FLAG_END, end) ?: 1;
}

static const char *code_of(const struct problem *problem)
{
    static const char *const codes[PROBLEM_KINDS] = {
        [PROBLEM_INTERNAL] = "internal",
        [PROBLEM_UNAUTHORIZED] = "unauthenticated",
        [PROBLEM_FORBIDDEN] = "permission_denied",
        [PROBLEM_DENIED] = "permission_denied",
        [PROBLEM_NOT_FOUND] = "not_found",
        [PROBLEM_CONFLICT] = "failed_precondition",
        [PROBLEM_QUOTA_EXCEEDED] = "resource_exhausted",
        [PROBLEM_BAD_GATEWAY] = "unavailable",
        [PROBLEM_UNAVAILABLE] = "unavailable",
    };
    if (problem->kind == PROBLEM_CONFLICT && problem->os_error != ENOTEMPTY)
        /* With no errno, the sandbox has ended or paused under the request. */
        return problem->os_error == EEXIST   ? "already_exists"
               : problem->os_error == ECHILD ? "not_found"
                                             : "unavailable";
    return codes[problem->kind] ?: "invalid_argument";
}

int connect_check(struct sandbox_feed *feed, int status)
{
    struct request *request = feed->call.request;
    if (sandbox_call_blame(&feed->call, status) >= 0 &&
        e2b_check_again(request, &feed->checked_ns) == 0)
        return 0;
    return connect_end(&feed->feed, code_of(&request->problem),
                       problem_message(&request->problem).text);
}

/* A stream's failure has the status 200, since its client would read no other reply's body. */
int e2b_reply_problem(struct request *request)
{
    const struct problem *problem = &request->problem;
    const struct error cause = problem_message(problem);
    unsigned status = problem->os_error == ENOSPC ? 507 : problem_status(problem->kind);
    if (!strchr(request->route->pattern, '.') || request->route->access == ACCESS_E2B_PORT)
        return reply_json(request, status,
                          json_pack("{si ss}", "code", status, "message", cause.text));
    if (!is_stream(request))
        return reply_json(request, status, make_error(code_of(problem), cause.text));
    struct feed end = {0};
    int made = connect_end(&end, code_of(problem), cause.text);
    made = made < 0
               ? made
               : reply_bytes(request, 200, CONNECT_STREAM_TYPE, end.ready.data, end.ready.size);
    bytes_free(&end.ready);
    return made;
}
