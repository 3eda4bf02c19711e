/* The replies of request.h. */
#include <microhttpd.h>
#include <string.h>

#include "mayfly/common/files.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/service/clients.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/service.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define STREAM_BLOCK_BYTES (64 << 10)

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

static ssize_t read_file(void *fd, char *to, size_t capacity)
{
    return read((int)(intptr_t)fd, to, capacity);
}

static void close_file(void *fd)
{
    close((int)(intptr_t)fd);
}

/* So that a slow reader holds disk, and not memory. */
static int reply_through_file(struct request *request, const char *content_type, const void *data,
                              size_t size)
{
    struct error *error = &request->problem.words;
    AUTO_CLOSE int scratch = places_open_state(request->service->places, SCRATCH_FOLDER, error);
    TRY(scratch);
    AUTO_CLOSE int fd = nameless_file_open(scratch);
    int status = fd < 0 ? fd : write_all(fd, data, size);
    if (status < 0)
        return refuse(request, PROBLEM_UNAVAILABLE, "cannot set the reply aside: %s",
                      strerror(-status));
    lseek(fd, 0, SEEK_SET);
    void *context = (void *)(intptr_t)take_fd(&fd);
    return reply_stream(request, content_type,
                        (struct reply_source){read_file, close_file, context, size});
}

int reply_bytes(struct request *request, unsigned status, const char *content_type,
                const void *data, size_t size)
{
    if (size <= SMALL_BODY_BYTES)
        return take_response(
            request, status, content_type,
            MHD_create_response_from_buffer(size, (void *)(data ?: ""), MHD_RESPMEM_MUST_COPY));
    TRY(reply_through_file(request, content_type, data, size));
    request->status = status;
    return 0;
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

int reply_problem(struct request *request)
{
    const struct problem *problem = &request->problem;
    const char *words =
        problem->words.text[0] ? problem->words.text : "the service ran out of memory";
    struct error safe;
    text_escape(safe.text, sizeof safe.text, words, strlen(words));
    unsigned status = problem_status(problem->kind);
    TRY(reply_json(request, status,
                   json_pack("{s{ss ss ss*}}", "error", "code", problem_code(problem->kind),
                             "message", safe.text, "quota", problem->quota)));
    if (status == 401)
        return reply_header(request, "WWW-Authenticate", "Bearer");
    return status == 429 || status == 503 ? reply_header(request, "Retry-After", "1") : 0;
}
