#include "mayfly/fronts/service/request.h"

#include <microhttpd.h>
#include <string.h>
#include <sys/epoll.h>

#include "mayfly/common/json.h"
#include "mayfly/fronts/service/clients.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/service.h"
#include "mayfly/job/json_values.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define USUAL_PAGE 100
#define MAX_PAGE_ITEMS 1000

/* Enough for the most files and cases that a job may have. */
#define MAX_JSON_VALUES 400000
#define MAX_JUDGING_BYTES (128 * MIB) /* a larger body is read from the disk as it is judged */
#define COUNTING_BYTES (4 * MIB)

#define MIN_DISK_BOUND_BYTES (128 * MIB)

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

struct query_search {
    const char *name;
    struct texts *values;
    int status;
};

static enum MHD_Result collect_value(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    (void)kind;
    struct query_search *search = context;
    if (strcmp(name, search->name) == 0)
        search->status = texts_add(search->values, value ?: "");
    return search->status == 0 ? MHD_YES : MHD_NO;
}

int request_query_all(const struct request *request, const char *name, struct texts *values)
{
    struct query_search search = {name, values, 0};
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, collect_value, &search);
    return search.status;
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

int request_number(struct request *request, const char *name, uint64_t min, uint64_t max,
                   uint64_t *number)
{
    const char *text = request_query(request, name);
    struct error error;
    if (text && parse_count(text, min, max, number, &error) < 0)
        return refuse(request, PROBLEM_BAD_REQUEST, "\"%s\": %s", name, error.text);
    return 0;
}

int request_page(struct request *request, int64_t *limit, int64_t *cursor)
{
    *limit = USUAL_PAGE;
    TRY(request_number(request, "limit", 1, MAX_PAGE_ITEMS, (uint64_t *)limit));
    return request_number(request, "cursor", 1, INT64_MAX, (uint64_t *)cursor);
}

static int refuse_unless_claimed(struct request *request, int status)
{
    return status < 0 ? refuse(request, PROBLEM_UNAVAILABLE, GAVE_UP_WAITING) : 0;
}

int request_make_room_for_json(struct request *request)
{
    const struct bytes *body = &request->body;
    if (!body->mapping || request->memory_claim.bytes > 0)
        return 0;
    /* A text is counted under a claim too, so that many cannot be read at once. */
    TRY(refuse_unless_claimed(request,
                              claim_memory(&request->memory_claim, request->account, COUNTING_BYTES,
                                           false, request_cancel_fd(request))));
    size_t values = json_count_values(body);
    request_return_memory(request);
    if (values > MAX_JSON_VALUES)
        return refuse(request, PROBLEM_TOO_LARGE,
                      "the body has more than %d JSON values: send bulk data as a string",
                      MAX_JSON_VALUES);
    return refuse_unless_claimed(request, claim_for_json(&request->memory_claim, request->account,
                                                         body->size, values, false,
                                                         request_cancel_fd(request)));
}

int request_make_room(struct request *request)
{
    if (!request->body.mapping)
        return 0;
    return refuse_unless_claimed(request,
                                 claim_memory(&request->memory_claim, request->account,
                                              MIN(2 * request->body.size, MAX_JUDGING_BYTES), false,
                                              request_cancel_fd(request)));
}

int request_json(struct request *request, json_t **object)
{
    const struct bytes *body = &request->body;
    TRY(request_make_room_for_json(request));
    json_error_t mistake;
    json_auto_t *value = body->size == 0
                             ? json_object()
                             : json_parse(body, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &mistake);
    if (!value && body->size > 0) {
        json_hide_secrets(&mistake, body->data, body->size);
        return refuse(request, PROBLEM_BAD_REQUEST, "the body is not JSON: %s, at byte %d",
                      mistake.text, mistake.position);
    }
    if (!json_is_object(value))
        return refuse(request, PROBLEM_BAD_REQUEST, "the body must be a JSON object");
    *object = json_incref(value);
    return 0;
}

int request_one_value(struct request *request, const char *key, const char *shape, setter *set,
                      void *field)
{
    json_auto_t *body = NULL;
    TRY(request_json(request, &body));
    const json_t *value = json_object_get(body, key);
    if (!value || json_is_null(value) || json_object_size(body) != 1)
        return refuse(request, PROBLEM_BAD_REQUEST, "the body must be {\"%s\": %s}", key, shape);
    return problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                         read_scalar(set, field, value, &request->problem.words));
}

int request_reason(struct request *request, json_t **body, const char **reason)
{
    TRY(request_json(request, body));
    if (json_unpack(*body, "{s?s!}", "reason", reason) < 0)
        return refuse(request, PROBLEM_BAD_REQUEST, "the body can only have \"reason\", a string");
    return 0;
}

void request_return_memory(struct request *request)
{
    bytes_evict(&request->body);
    claim_release(&request->memory_claim);
}

int request_refuse_size(struct request *request)
{
    bool is_file = request->route->max_body_bytes == BODY_FITS_DISK;
    int status =
        refuse(request, PROBLEM_TOO_LARGE, "the body is larger than %s%s",
               format_size(request->max_body_bytes).text,
               is_file ? ", which the sandbox's disk or the tenant's max_storage bounds" : "");
    request->problem.os_error = is_file ? ENOSPC : 0;
    return status;
}

int request_reserve_body(struct request *request, uint64_t bytes)
{
    struct claim *claim = &request->body_claim;
    if (bytes <= claim->bytes || bytes <= MAX_BLOB_IN_MEMORY)
        return 0;
    uint64_t bound = request_disk_bound(request, UPLOAD_BYTES_PER_TENANT);
    if (!client_reserve_upload(request->client, bytes) ||
        (claim->bytes > 0 && !claim_grow(claim, bytes, bound)))
        return refuse_quota(
            request, "uploads",
            "the tenant has too many large bodies on their way: send fewer at once");
    if (claim->bytes > 0)
        return 0;
    int64_t deadline_ns = request->client->deadline_ns;
    request->client->deadline_ns = 0;
    int status = claim_disk(claim, request->account, &request->account->bodies, bytes, bound,
                            request_cancel_fd(request));
    if (deadline_ns)
        client_expect(request->client, 0);
    return refuse_unless_claimed(request, status);
}

int request_replace_body_with_json(struct request *request, json_t *value)
{
    json_auto_t *owned = value;
    CLEANUP(blob_free) struct blob text = {0};
    TRY(request_blame_disk(
        request, "body",
        json_pour(owned, blob_sink(&(struct blob_writer){&text, &request->account->room}))));
    return request_replace_body(request, &text);
}

int request_replace_body(struct request *request, struct blob *blob)
{
    struct blob taken = *blob;
    *blob = (struct blob){0};
    request_return_memory(request);
    bytes_free(&request->body);
    blob_free(&request->spooled_body);
    request->spooled_body = taken;
    claim_shrink(&request->body_claim, taken.size);
    int status = blob_map(&request->spooled_body, &request->body);
    if (!request->body.mapping)
        blob_free(&request->spooled_body);
    return request_blame_disk(request, "body", status);
}

void request_drop_body(struct request *request)
{
    request_return_memory(request);
    bytes_free(&request->body);
    blob_free(&request->spooled_body);
    claim_release(&request->body_claim);
    if (request->client->upload_bytes)
        client_reserve_upload(request->client, 0);
}

uint64_t request_disk_bound(struct request *request, uint64_t max_bytes)
{
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(request->service);
    uint64_t quota = policy_quotas(policy, request->caller.tenant).storage_bytes;
    return MIN(MAX(quota, MIN_DISK_BOUND_BYTES), max_bytes);
}

int request_blame_disk(struct request *request, const char *what, int status)
{
    if (status >= 0 || status == -ENOMEM)
        return status;
    return refuse(request, PROBLEM_UNAVAILABLE, "cannot set the %s aside on the host's disk: %s",
                  what, strerror(-status));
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
