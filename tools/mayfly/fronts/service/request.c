#include "mayfly/fronts/service/request.h"

#include <microhttpd.h>
#include <string.h>
#include <sys/epoll.h>

#include "mayfly/fronts/service/clients.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/service.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define USUAL_PAGE 100
#define MAX_PAGE_ITEMS 1000

/* Enough for the most files and cases that a job may have. */
#define MAX_JSON_VALUES 400000
#define BYTES_PER_JSON_VALUE 256

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name)
{
    const char *value = NULL;
    if (MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name,
                                      strlen(name), &value, NULL) == MHD_NO)
        return NULL;
    return value ?: "";
}

int request_flag(struct request *request, const char *name)
{
    const char *text = request_query(request, name);
    if (!text || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0)
        return 0;
    if (!text[0] || strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0)
        return 1;
    return refuse(request, PROBLEM_BAD_REQUEST, "\"%s\" must be true or false", name);
}

static int read_number(struct request *request, const char *name, uint64_t max, int64_t *number)
{
    const char *text = request_query(request, name);
    struct error error;
    if (text && parse_count(text, 1, max, (uint64_t *)number, &error) < 0)
        return refuse(request, PROBLEM_BAD_REQUEST, "\"%s\": %s", name, error.text);
    return 0;
}

int request_page(struct request *request, int64_t *limit, int64_t *cursor)
{
    *limit = USUAL_PAGE;
    TRY(read_number(request, "limit", MAX_PAGE_ITEMS, limit));
    return read_number(request, "cursor", INT64_MAX, cursor);
}

int request_check_json_size(struct request *request, const char *text, size_t size)
{
    size_t values = 0;
    bool quoted = false;
    for (size_t i = 0; size > MAX_JSON_VALUES && i < size; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else
            values += text[i] == ',' || text[i] == '[' || text[i] == '{';
    }
    if (values > MAX_JSON_VALUES)
        return refuse(request, PROBLEM_TOO_LARGE,
                      "the body has more than %d JSON values: send bulk data as a string",
                      MAX_JSON_VALUES);
    return 0;
}

int request_json(struct request *request, json_t **object)
{
    const struct bytes *body = &request->body;
    TRY(request_check_json_size(request, body->data, body->size));
    json_error_t mistake;
    json_auto_t *value =
        body->size == 0
            ? json_object()
            : json_loadb(body->data, body->size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &mistake);
    if (!value && body->size > 0)
        return refuse(request, PROBLEM_BAD_REQUEST, "the body is not JSON: %s, at byte %d",
                      mistake.text, mistake.position);
    if (!json_is_object(value))
        return refuse(request, PROBLEM_BAD_REQUEST, "the body must be a JSON object");
    *object = json_incref(value);
    return 0;
}

void request_drop_body(struct request *request)
{
    bytes_free(&request->body);
    client_return_memory(request->client);
}

void request_make_room(struct request *request, uint64_t bytes)
{
    request_drop_body(request);
    if (bytes <= SMALL_BODY_BYTES)
        return;
    /* The text, the parser's buffer, its strings, and the job's copies of them. */
    client_take_memory(request->client,
                       4 * bytes + MIN(bytes / 3, MAX_JSON_VALUES) * BYTES_PER_JSON_VALUE);
}

int request_cancel_fd(struct request *request)
{
    if (request->cancel_fd >= 0)
        return request->cancel_fd;
    AUTO_CLOSE int either = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event gone = {.events = EPOLLRDHUP}, stopped = {.events = EPOLLIN};
    if (epoll_ctl(either, EPOLL_CTL_ADD, request->client->socket, &gone) == 0 &&
        epoll_ctl(either, EPOLL_CTL_ADD, request->service->stop_fd, &stopped) == 0)
        request->cancel_fd = take_fd(&either);
    return request->cancel_fd;
}
