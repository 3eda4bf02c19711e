#include "mayfly/fronts/service/port_exchange.h"

#include <microhttpd.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/fronts/service/bridge.h"
#include "mayfly/network/http_reader.h"
#include "vmm/base/cleanup.h"

#define PIECE_BYTES (32 << 10)

/* What a server may send before it has read the whole request. */
#define MAX_EARLY_BYTES (256 << 10)

/* The service's credentials, and what it writes itself. */
static const char *const withheld_from_sandbox[] = {
    "Authorization", "Cookie", "Mayfly-Tenant", "Host", "Expect", "X-Forwarded-Prefix", NULL};

/* The same at a host name that is the port's own, to which a browser sends none of those. */
static const char *const withheld_at_own_host[] = {
    "E2B-Traffic-Access-Token", "X-Access-Token", "Host", "Expect", "X-Forwarded-Prefix", NULL};

/* Of the next list, these stay within such a host. */
static const char *const safe_at_own_host[] = {"Set-Cookie", "Refresh", "WWW-Authenticate",
                                               "Service-Worker-Allowed", NULL};

/* Each would act on the service's whole origin, or on a cache or proxy in front of it. */
static const char *const withheld_from_client[] = {"Set-Cookie",
                                                   "Set-Cookie2",
                                                   "Set-Login",
                                                   "Refresh",
                                                   "URI",
                                                   "Clear-Site-Data",
                                                   "WWW-Authenticate",
                                                   "Strict-Transport-Security",
                                                   "Alt-Svc",
                                                   "Service-Worker-Allowed",
                                                   "NEL",
                                                   "Report-To",
                                                   "Use-As-Dictionary",
                                                   "Access-Control-Allow-Credentials",
                                                   "Cache-Control",
                                                   "CDN-Cache-Control",
                                                   "Surrogate-Control",
                                                   "X-Content-Type-Options",
                                                   "X-Sendfile",
                                                   NULL};
#define NGINX_ORDERS "X-Accel-"

/* It outlives the handler, as the source of the reply's body. */
struct port_reply {
    int stream;
    int cancel_fd; /* borrowed from the request, which is there whenever this is read */
    struct bytes input;
    struct http_reader reader;
    bool has_ended;
};

static void port_reply_free(void *context)
{
    struct port_reply *reply = context;
    if (!reply)
        return;
    close_fd(&reply->stream);
    bytes_free(&reply->input);
    http_reader_free(&reply->reader);
    free(reply);
}

static void port_reply_close(struct port_reply **reply)
{
    port_reply_free(*reply);
}

/* Returns the events that came. */
static int wait_for(const struct port_reply *reply, short events)
{
    struct pollfd watched[] = {{reply->stream, events, 0}, {reply->cancel_fd, POLLIN, 0}};
    poll(watched, ARRAY_LENGTH(watched), -1);
    return watched[1].revents ? -ECANCELED : watched[0].revents;
}

/* Returns 0 at the end of the stream. */
static int receive(struct port_reply *reply)
{
    char piece[PIECE_BYTES];
    ssize_t size = recv(reply->stream, piece, sizeof piece, MSG_DONTWAIT);
    if (size < 0)
        return errno == EAGAIN ? 1 : -errno;
    return bytes_append(&reply->input, piece, (size_t)size) ?: size > 0;
}

/* A server that stops reading may still have answered, so that is no failure. */
static int send_all(struct port_reply *reply, const struct bytes *data)
{
    for (size_t done = 0; done < data->size;) {
        int events = wait_for(reply, POLLIN | POLLOUT);
        TRY(events);
        if ((events & ~POLLOUT) && (receive(reply) <= 0 || reply->input.size > MAX_EARLY_BYTES))
            return shutdown(reply->stream, SHUT_WR), 0;
        ssize_t sent =
            send(reply->stream, data->data + done, data->size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return 0;
        done += (size_t)MAX(sent, 0);
        bytes_evict(data);
    }
    return 0;
}

/* Returns an event, or HTTP_NEEDS_MORE with some of the body. */
static int read_on(struct port_reply *reply)
{
    for (;;) {
        int event = http_read(&reply->reader, &reply->input);
        if (event != HTTP_NEEDS_MORE || reply->reader.body.size > 0)
            return event;
        TRY(wait_for(reply, POLLIN));
        int more = receive(reply);
        TRY(more);
        if (!more)
            return http_read_end(&reply->reader) ?: -EPIPE;
    }
}

static ssize_t read_body(void *context, char *to, size_t capacity)
{
    struct port_reply *reply = context;
    struct bytes *body = &reply->reader.body;
    if (body->size == 0 && !reply->has_ended) {
        int event = read_on(reply);
        TRY(event);
        reply->has_ended = event == HTTP_HAS_ENDED;
    }
    size_t size = MIN(capacity, body->size);
    if (size > 0)
        memcpy(to, body->data, size);
    bytes_drop(body, size);
    return (ssize_t)size;
}

struct head_draft {
    struct bytes *text;
    const char *const *withheld;
};

static enum MHD_Result copy_field(void *context, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    (void)kind;
    const struct head_draft *head = context;
    if (http_is_hop_by_hop(name) || http_name_is_among(name, head->withheld) ||
        strpbrk(name, "\r\n \t") || strpbrk(value ?: "", "\r\n"))
        return MHD_YES;
    return http_append_field(head->text, name, value ?: "") == 0 ? MHD_YES : MHD_NO;
}

static bool asks_for_websocket(const struct request *request)
{
    return strcasecmp(request_header(request, "Upgrade") ?: "", "websocket") == 0;
}

/* Development servers refuse a Host that they do not know. */
static int write_head(const struct request *request, const struct port_target *target,
                      struct bytes *head)
{
    TRY(bytes_append_format(head, "%s %s%s HTTP/1.1\r\nHost: localhost:%u\r\n", request->method,
                            target->rest[0] == '/' ? "" : "/", target->rest, target->port));
    if (target->prefix[0])
        TRY(http_append_field(head, "X-Forwarded-Prefix", target->prefix));
    struct head_draft draft = {head,
                               target->prefix[0] ? withheld_from_sandbox : withheld_at_own_host};
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, copy_field, &draft);
    if (request_header(request, "Content-Length") || request_header(request, "Transfer-Encoding"))
        TRY(bytes_append_format(head, "Content-Length: %zu\r\n", request->body.size));
    return bytes_append_text(head, asks_for_websocket(request)
                                       ? "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
                                       : "Connection: close\r\n\r\n");
}

static int await_head(struct port_reply *reply)
{
    for (;;) {
        int event = read_on(reply);
        TRY(event);
        unsigned status = reply->reader.head.status;
        if (event == HTTP_HAS_HEAD && (status >= 200 || status == MHD_HTTP_SWITCHING_PROTOCOLS))
            return 0;
    }
}

/* Whether a client could take the path for one that leads upwards, or to another site. */
static bool may_lead_away(const char *location)
{
    size_t length = strcspn(location, "?#");
    const char *escaped_dot = strcasestr(location, "%2e");
    return memmem(location, length, "..", 2) || (escaped_dot && escaped_dot < location + length) ||
           strcspn(location, "\\\t") < length || strncmp(location, "//", 2) == 0 ||
           location[strcspn(location, ":/?#")] == ':';
}

/* A client that follows a redirect may send its token along, with the same method and body. So only
 * one that stays beneath the port's path is passed on as such. */
static int copy_location(struct request *request, const struct port_target *target,
                         const char *location)
{
    char origin[sizeof "http://localhost:65535/"];
    size_t length = (size_t)snprintf(origin, sizeof origin, "http://localhost:%u/", target->port);
    const char *path = strncmp(location, origin, length) == 0 ? location + length - 1 : location;
    if (!target->prefix[0])
        return reply_header(request, "Location", path);
    if (may_lead_away(path))
        return reply_header(request, "Mayfly-Location", location);
    bool is_from_root = path[0] == '/' || target->rest[0] != '/';
    CLEANUP(bytes_free) struct bytes moved = {0};
    TRY(bytes_append_format(&moved, "%s%s%s", is_from_root ? target->prefix : "",
                            is_from_root && path[0] != '/' ? "/" : "", path));
    return reply_header(request, "Location", moved.data);
}

/* A cookie for a domain would reach the service and other sandboxes. */
static bool is_withheld(const struct port_target *target, const struct http_field *field)
{
    if (!target->prefix[0] && http_name_is_among(field->name, safe_at_own_host))
        return strcasecmp(field->name, "Set-Cookie") == 0 &&
               strcasestr(strchrnul(field->value, ';'), "domain");
    return http_is_hop_by_hop(field->name) ||
           http_name_is_among(field->name, withheld_from_client) ||
           strncasecmp(field->name, NGINX_ORDERS, strlen(NGINX_ORDERS)) == 0;
}

/* libmicrohttpd refuses some fields, such as empty ones, and the reply can do without those. */
static int copy_fields(struct request *request, const struct port_target *target,
                       const struct http_head *head)
{
    if (target->prefix[0])
        TRY(reply_header(request, "Content-Security-Policy", "sandbox"));
    for (const struct http_field *each = head->fields; each < head->fields + head->field_count;
         each++) {
        if (strcasecmp(each->name, "Location") == 0)
            copy_location(request, target, each->value);
        else if (!is_withheld(target, each))
            reply_header(request, each->name, each->value);
    }
    return 0;
}

/* Takes `*reply` if its body is still to come. The reply lasts, either way, for the handler. */
static int begin_reply(struct request *request, struct port_reply **reply)
{
    const struct http_head *head = &(*reply)->reader.head;
    unsigned status = head->status;
    if (status == MHD_HTTP_SWITCHING_PROTOCOLS)
        return bridge_reply(request, &(*reply)->stream, &(*reply)->input);
    bool has_length = http_find(head, "Content-Length") != NULL;
    bool is_empty = status == MHD_HTTP_NO_CONTENT || status == MHD_HTTP_NOT_MODIFIED ||
                    (has_length && head->length == 0);
    if (is_empty)
        return reply_bytes(request, status, NULL, "", 0);
    uint64_t size = has_length ? head->length : 0;
    TRY(reply_stream(request, NULL,
                     (struct reply_source){read_body, port_reply_free, TAKE(*reply), size}));
    request->status = status;
    return 0;
}

static int refuse_reply(struct request *request, uint16_t port, int status, const char *mistake)
{
    if (status == -ECANCELED)
        return refuse(request, PROBLEM_UNAVAILABLE, "the client hung up, or the service stopped");
    if (status == -EPROTO)
        return refuse(request, PROBLEM_BAD_GATEWAY, "the reply from port %u is not passed on: %s",
                      port, mistake);
    return refuse(request, PROBLEM_BAD_GATEWAY,
                  "port %u of the sandbox gave no reply: nothing listens there, or the sandbox has "
                  "reached max_connections or max_transfer",
                  port);
}

int port_exchange(struct request *request, const struct port_target *target, int stream)
{
    CLEANUP(port_reply_close) struct port_reply *reply = calloc(1, sizeof *reply);
    if (!reply)
        return close(stream), -ENOMEM;
    reply->stream = stream;
    reply->cancel_fd = request_cancel_fd(request);
    reply->reader.answers_head = strcmp(request->method, "HEAD") == 0;
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(write_head(request, target, &text));
    int status = send_all(reply, &text) ?: send_all(reply, &request->body);
    status = status ?: await_head(reply);
    if (status < 0)
        return refuse_reply(request, target->port, status, reply->reader.mistake);
    const struct http_head *head = &reply->reader.head;
    if (head->status > 599 || (head->status < 200 && !asks_for_websocket(request)))
        return refuse_reply(request, target->port, -EPROTO, "its status does not fit the request");
    return begin_reply(request, &reply) ?: copy_fields(request, target, head);
}
