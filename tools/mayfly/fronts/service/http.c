#include "mayfly/fronts/service/http.h"

#include <microhttpd.h>
#include <string.h>

#include "mayfly/fronts/service/authenticate.h"
#include "mayfly/fronts/service/bridge.h"
#include "mayfly/fronts/service/clients.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/sandbox_call.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Most clients read no answer until they have sent all, so a refused body is read, up to this. */
#define MAX_DISCARDED_BYTES (256 * MIB)
/* A body of unknown length is counted in steps of this. */
#define CHUNKED_CLAIM_BYTES (64 * MIB)

#define THREAD_STACK_BYTES (2 * MIB)
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct exchange {
    struct request request;
    int64_t started_ns;
    bool is_refused;
    char allowed[48];
    uint64_t received;
    struct blob body; /* until it is whole */
};

static uint64_t announced_size(const struct request *request)
{
    return strtoull(request_header(request, "Content-Length") ?: "0", NULL, 10);
}

/* An archive or a form takes more room than its files. */
static int find_max_body(struct request *request)
{
    request->max_body_bytes = request->route->max_body_bytes ?: SMALL_BODY_BYTES;
    if (request->max_body_bytes != BODY_FITS_DISK)
        return 0;
    CLEANUP(record_free) struct record record = {0};
    request->max_body_bytes = SMALL_BODY_BYTES;
    TRY(sandbox_find(request, request->sandbox ?: request->parameters[0], &record));
    uint64_t disk_bytes = record.setup.limits.disk_bytes;
    request->max_body_bytes =
        request_disk_bound(request, MAX(disk_bytes + disk_bytes / 8, CHUNKED_CLAIM_BYTES));
    return 0;
}

static int let_in(struct exchange *exchange, const char *method, const char *path)
{
    struct request *request = &exchange->request;
    TRY(route_find(request, method, path, exchange->allowed, sizeof exchange->allowed));
    TRY(authenticate(request, request->client->socket));
    if (!client_join(request->client, request->caller.tenant) &&
        request->route->access != ACCESS_OPEN && request->caller.role != ROLE_ADMIN)
        return refuse(request, PROBLEM_UNAVAILABLE,
                      "the tenant has its share of the connections: send fewer requests at once");
    TRY(find_max_body(request));
    if (announced_size(request) > request->max_body_bytes)
        return request_refuse_size(request);
    request->account = account_of(request->service->accounts, request->caller.tenant);
    return request->account ? 0 : -ENOMEM;
}

static int receive(struct exchange *exchange, const char *data, size_t size)
{
    struct request *request = &exchange->request;
    if (exchange->received > request->max_body_bytes)
        return request_refuse_size(request);
    uint64_t expected = request_header(request, "Transfer-Encoding")
                            ? roundup(exchange->received, CHUNKED_CLAIM_BYTES)
                            : announced_size(request);
    if (exchange->received > MAX_BLOB_IN_MEMORY)
        TRY(request_reserve_body(request, MIN(expected, request->max_body_bytes)));
    return request_blame_disk(request, "body",
                              blob_append(&exchange->body, &request->account->room, data, size));
}

static void drop_body(struct exchange *exchange)
{
    blob_free(&exchange->body);
    request_drop_body(&exchange->request);
}

static int handle(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    TRY(request_replace_body(request, &exchange->body));
    return request->route->handle(request);
}

/* The route's pattern stands for the path, which may hold the name of a tenant's file. */
static void log_exchange(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    const struct route *route = request->route;
    const struct caller *caller = &request->caller;
    if (route && route->access == ACCESS_OPEN && !exchange->is_refused)
        return;
    int64_t microseconds = (monotonic_ns() - exchange->started_ns) / 1000;
    log_event("info", "request",
              json_pack("{ss? ss? si ss* ss* ss* sf}", "method", route ? route->method : NULL,
                        "route", route ? route->pattern : NULL, "status", request->status, "code",
                        exchange->is_refused ? problem_code(request->problem.kind) : NULL, "tenant",
                        caller->tenant[0] ? caller->tenant : NULL, "actor",
                        caller->actor[0] ? caller->actor : NULL, "ms",
                        (double)microseconds / 1000));
}

static enum MHD_Result answer(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct counters *counters = &request->service->counters;
    request->client->deadline_ns = 0;
    exchange->is_refused = exchange->is_refused || handle(exchange) < 0;
    drop_body(exchange);
    if (exchange->is_refused) {
        counters->problems[request->problem.kind]++;
        if (request->problem.kind == PROBLEM_INTERNAL)
            log_failure("request_failed", request->problem.words.text);
        if (reply_problem(request) < 0)
            return MHD_NO;
        if (request->problem.kind == PROBLEM_METHOD_NOT_ALLOWED)
            reply_header(request, "Allow", exchange->allowed);
    }
    if (request->location[0])
        reply_header(request, "Location", request->location);
    counters->responses[request->status / 100]++;
    client_expect(request->client, 0);
    return MHD_queue_response(request->connection, request->status, request->response);
}

static struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static enum MHD_Result begin(struct service *service, struct MHD_Connection *connection,
                             const char *method, const char *path, void **state)
{
    struct client *client = client_of(connection);
    struct exchange *exchange = client ? malloc(sizeof *exchange) : NULL;
    if (!(*state = exchange))
        return MHD_NO;
    *exchange = (struct exchange){
        .request = {.service = service,
                    .method = method,
                    .client = client,
                    .connection = connection,
                    .cancel_fd = -1},
        .started_ns = monotonic_ns(),
    };
    struct request *request = &exchange->request;
    exchange->is_refused = let_in(exchange, method, path) < 0;
    if (exchange->is_refused &&
        (request_header(request, "Expect") || announced_size(request) > MAX_DISCARDED_BYTES))
        return answer(exchange);
    /* Until then a stranger's request can be pushed out, as one with no headers can. */
    client->is_idle = exchange->is_refused || request->route->access == ACCESS_OPEN;
    client_expect(client, 0);
    return MHD_YES;
}

/* Called with the headers, with each piece of the body, and at its end. */
static enum MHD_Result on_request(void *service, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **state)
{
    (void)version;
    struct exchange *exchange = *state;
    if (!exchange)
        return begin(service, connection, method, path, state);
    if (*size == 0)
        return answer(exchange);
    exchange->received += *size;
    client_credit(exchange->request.client, *size);
    if (!exchange->is_refused && receive(exchange, data, *size) < 0) {
        exchange->is_refused = true;
        drop_body(exchange);
    }
    *size = 0;
    return exchange->is_refused &&
                   exchange->received > exchange->request.max_body_bytes + MAX_DISCARDED_BYTES
               ? MHD_NO
               : MHD_YES;
}

static void on_request_end(void *service, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode reason)
{
    (void)service, (void)connection, (void)reason;
    struct exchange *exchange = TAKE(*state);
    if (!exchange)
        return;
    struct request *request = &exchange->request;
    if (request->status)
        log_exchange(exchange);
    if (request->response)
        MHD_destroy_response(request->response);
    drop_body(exchange);
    claim_release(&request->reply_claim);
    close_fd(&request->cancel_fd);
    for (size_t i = 0; i < MAX_ROUTE_PARAMETERS; i++)
        free(request->parameters[i]);
    free(request->sandbox);
    bridge_free(request->bridge);
    if (!request->client->is_upgraded) {
        client_expect(request->client, 0);
        request->client->is_idle = true;
    }
    free(exchange);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode event)
{
    struct service *service = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        int socket =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *client = client_add(service->clients, socket);
        service->counters.connections++;
        return;
    }
    service->counters.connections--;
    if (*client)
        client_remove(*client);
}

/* The path that handlers get has been decoded, and has lost its query. */
static void *on_target(void *unused, const char *target, struct MHD_Connection *connection)
{
    (void)unused;
    struct client *client = client_of(connection);
    if (client) {
        free(client->target);
        client->target = target ? strdup(target) : NULL;
    }
    return NULL;
}

/* A NUL would cut the text short, and so turn it into another that may well exist. */
static size_t unescape(void *unused, struct MHD_Connection *connection, char *text)
{
    (void)unused, (void)connection;
    if (strstr(text, "%00"))
        strcpy(text, "%");
    return MHD_http_unescape(text);
}

int http_start(struct http_server *server, struct service *service, int listener,
               const struct tls_identity *tls, struct error *error)
{
    bool has_tls = tls && tls->certificate.data;
    struct MHD_OptionItem tls_options[] = {
        {has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
         has_tls ? tls->certificate.data : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, has_tls ? tls->key.data : NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, service->clients->limit, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_request_end, service},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, service},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_target, NULL},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)unescape, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     MHD_ALLOW_UPGRADE | (has_tls ? MHD_USE_TLS : 0);
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, service, MHD_OPTION_ARRAY,
                                      options, MHD_OPTION_ARRAY, tls_options, MHD_OPTION_END);
    if (server->daemon)
        return 0;
    if (has_tls)
        return fail(error, EINVAL,
                    "cannot start TLS: --tls-cert and --tls-key must be a certificate and its own "
                    "unencrypted key, in PEM");
    return fail_errno(error, "cannot start the HTTP server");
}

void http_stop(struct http_server *server)
{
    if (server->daemon)
        MHD_stop_daemon(TAKE(server->daemon));
}
