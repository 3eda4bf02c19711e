/* The replies of request.h. */
#include <microhttpd.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/fronts/service/clients.h"
#include "mayfly/fronts/service/e2b/e2b.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/service.h"
#include "vmm/base/cleanup.h"

#define STREAM_BLOCK_BYTES (32 << 10)
#define REPLY_BYTES_PER_TENANT (512 * MIB)
#define UNRESERVED_BYTES (64 * MIB)

static int take_response(struct request *request, unsigned status, const char *content_type,
                         struct MHD_Response *response)
{
    if (request->response)
        MHD_destroy_response(request->response);
    request->response = response;
    request->status = status;
    if (!response)
        return -ENOMEM;
    TRY(reply_header(request, "Cache-Control", "no-store"));
    TRY(reply_header(request, "X-Content-Type-Options", "nosniff"));
    return content_type ? reply_header(request, "Content-Type", content_type) : 0;
}

int reply_header(struct request *request, const char *name, const char *value)
{
    return MHD_add_response_header(request->response, name, value) == MHD_YES ? 0 : -ENOMEM;
}

int reply_nothing(struct request *request)
{
    return reply_bytes(request, 204, NULL, "", 0);
}

struct reply_stream {
    struct reply_source source;
    struct client *client;
};

static ssize_t read_stream(void *context, uint64_t position, char *to, size_t capacity)
{
    (void)position;
    struct reply_stream *stream = context;
    stream->client->deadline_ns = 0;
    ssize_t size = stream->source.read(stream->source.context, to, capacity);
    client_expect(stream->client, size > 0 ? (uint64_t)size : 0);
    return size > 0    ? size
           : size == 0 ? MHD_CONTENT_READER_END_OF_STREAM
                       : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void release_stream(void *context)
{
    struct reply_stream *stream = context;
    stream->source.release(stream->source.context);
    free(stream);
}

int reply_stream(struct request *request, const char *content_type, struct reply_source source)
{
    struct reply_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        source.release(source.context);
        return -ENOMEM;
    }
    *stream = (struct reply_stream){source, request->client};
    uint64_t size = source.size ?: MHD_SIZE_UNKNOWN;
    struct MHD_Response *response = MHD_create_response_from_callback(
        size, MIN(size, STREAM_BLOCK_BYTES), read_stream, stream, release_stream);
    if (!response)
        release_stream(stream);
    return take_response(request, 200, content_type, response);
}

struct blob_reply {
    struct blob blob;
    uint64_t sent;
};

static ssize_t read_blob(void *context, char *to, size_t capacity)
{
    struct blob_reply *reply = context;
    ssize_t size = blob_read(&reply->blob, reply->sent, to, capacity);
    reply->sent += (uint64_t)MAX(size, 0);
    return size;
}

static void release_blob(void *context)
{
    struct blob_reply *reply = context;
    blob_free(&reply->blob);
    free(reply);
}

int reply_reserve(struct request *request, uint64_t bytes)
{
    if (claim_disk(&request->reply_claim, request->account, &request->account->replies, bytes,
                   request_disk_bound(request, REPLY_BYTES_PER_TENANT),
                   request_cancel_fd(request)) < 0)
        return refuse(request, PROBLEM_UNAVAILABLE, GAVE_UP_WAITING);
    return 0;
}

/* A reply that has been made already would have to wait in memory. */
static int reserve_at_once(struct request *request, uint64_t bytes)
{
    uint64_t max_bytes = request_disk_bound(request, REPLY_BYTES_PER_TENANT) + UNRESERVED_BYTES;
    if (claim_disk_now(&request->reply_claim, request->account, &request->account->replies, bytes,
                       max_bytes))
        return 0;
    return refuse_quota(request, "replies",
                        "the tenant has too many large replies that it has not read: read them, or "
                        "close their connections");
}

int reply_blob(struct request *request, unsigned status, const char *content_type,
               const struct blob *borrowed)
{
    claim_shrink(&request->reply_claim, borrowed->size);
    if (borrowed->size == 0)
        return reply_bytes(request, status, content_type, "", 0);
    struct blob_reply *reply = malloc(sizeof *reply);
    if (!reply)
        return -ENOMEM;
    *reply = (struct blob_reply){blob_share(borrowed), 0};
    TRY(reply_stream(request, content_type,
                     (struct reply_source){read_blob, release_blob, reply, borrowed->size}));
    request->status = status;
    return 0;
}

int reply_constant(struct request *request, const char *content_type, const void *data, size_t size)
{
    return take_response(
        request, 200, content_type,
        MHD_create_response_from_buffer(size, (void *)data, MHD_RESPMEM_PERSISTENT));
}

int reply_bytes(struct request *request, unsigned status, const char *content_type,
                const void *data, size_t size)
{
    if (size <= SMALL_BODY_BYTES)
        return take_response(
            request, status, content_type,
            MHD_create_response_from_buffer(size, (void *)(data ?: ""), MHD_RESPMEM_MUST_COPY));
    /* So that a slow reader holds disk, and not memory. */
    TRY(reserve_at_once(request, size));
    CLEANUP(blob_free) struct blob blob = {0};
    TRY(request_blame_disk(request, "reply",
                           blob_append(&blob, &request->account->room, data, size)));
    return reply_blob(request, status, content_type, &blob);
}

int reply_json(struct request *request, unsigned status, json_t *value)
{
    json_auto_t *owned = value;
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(json_append(&text, owned));
    TRY(bytes_append_text(&text, "\n"));
    return reply_bytes(request, status, "application/json", text.data, text.size);
}

int reply_page(struct request *request, const char *name, json_t *borrowed, int64_t cursor_or_0)
{
    json_t *next = cursor_or_0 ? json_sprintf("%jd", (intmax_t)cursor_or_0) : json_null();
    return reply_json(request, 200, json_pack("{sO so}", name, borrowed, "next_cursor", next));
}

json_t *problem_to_json(const struct problem *problem)
{
    return json_pack("{ss ss ss* ss*}", "code", problem_code(problem->kind), "message",
                     problem_message(problem).text, "quota", problem->quota, "errno",
                     problem->os_error ? strerrorname_np(problem->os_error) : NULL);
}

int reply_problem(struct request *request)
{
    unsigned status = problem_status(request->problem.kind);
    TRY(request->route && request->route->access >= ACCESS_E2B_KEY
            ? e2b_reply_problem(request)
            : reply_json(request, status,
                         json_pack("{so}", "error", problem_to_json(&request->problem))));
    if (status == 401)
        return reply_header(request, "WWW-Authenticate", "Bearer");
    return status == 429 || status == 503 ? reply_header(request, "Retry-After", "1") : 0;
}
