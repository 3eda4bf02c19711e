#include "mayfly/network/intercept/request_head.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/base64.h"
#include "vmm/base/cleanup.h"

#define BASIC "Basic "
#define MAX_WRITTEN_BYTES ((size_t)2 * MAX_HEAD_BYTES)
#define MAX_BASIC_BYTES ((size_t)2 * MAX_SECRET_BYTES)

/* With these, a server could send a value back in pieces or compressed. */
static const char *const hiding_fields[] = {
    "Accept-Encoding", "Range", "If-Range", "Request-Range", "Sec-WebSocket-Extensions", NULL};

/* Many servers leave the body of these unread, and would take it for the next request. */
static const char *const bodiless_methods[] = {"GET", "HEAD", "OPTIONS", "DELETE", NULL};

/* TRACE has a proxy echo its own password. */
static const char *const refused_methods[] = {"CONNECT", "TRACE", NULL};

/* Whether Host names the destination, and nothing else in the request names a site. */
static bool is_for_destination(const struct http_head *head, const struct destination *destination)
{
    size_t count = 0;
    for (size_t i = 0; i < head->field_count; i++)
        count += strcasecmp(head->fields[i].name, "Host") == 0;
    const char *host = http_find(head, "Host");
    if (count != 1 || head->target[0] != '/' || strlen(host) >= sizeof(struct destination_text))
        return false;
    char with_port[2 * sizeof(struct destination_text)];
    snprintf(with_port, sizeof with_port, "%s:%u", host, destination->port);
    struct destination named;
    struct error unused;
    return (destination_parse(&named, host, &unused) == 0 ||
            destination_parse(&named, with_port, &unused) == 0) &&
           destination_covers(destination, &named);
}

/* Returns how many placeholders it replaced. */
static int substitute(const struct rewrite_rules *rules, const char *text, size_t max,
                      struct bytes *out)
{
    int count = 0;
    TRY(bytes_append(out, "", 0));
    while (*text) {
        const struct proxy_secret *first = NULL;
        const char *at = strchr(text, '\0');
        for (size_t i = 0; i < rules->secret_count; i++) {
            const char *found = strstr(text, rules->secrets[i]->placeholder.text);
            if (found && found < at) {
                at = found;
                first = rules->secrets[i];
            }
        }
        TRY(bytes_append(out, text, (size_t)(at - text)));
        if (!first)
            break;
        TRY(bytes_append_text(out, first->value));
        if (out->size > max)
            return -E2BIG;
        text = at + strlen(first->placeholder.text);
        count++;
    }
    return count;
}

/* Returns 0, and writes nothing, unless the value is Basic authentication with a placeholder. */
static int substitute_in_basic(const struct rewrite_rules *rules, const char *value,
                               struct redactor *redactor, struct bytes *out)
{
    if (strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return 0;
    const char *sent = value + strlen(BASIC) + strspn(value + strlen(BASIC), " ");
    CLEANUP(bytes_free) struct bytes login = {0};
    CLEANUP(bytes_free) struct bytes real = {0};
    CLEANUP(bytes_free) struct bytes encoded = {0};
    if (strlen(sent) > MAX_BASIC_BYTES || base64_append_decoded(&login, sent, strlen(sent)) < 0 ||
        strlen(login.data) != login.size)
        return 0;
    int count = substitute(rules, login.data, MAX_BASIC_BYTES, &real);
    if (count <= 0)
        return count;
    TRY(base64_append(&encoded, real.data, real.size));
    TRY(redactor_add(redactor, encoded.data, sent));
    TRY(bytes_append_format(out, BASIC "%s", encoded.data));
    return count;
}

static int write_with_secrets(const struct http_field *field, const struct rewrite_rules *rules,
                              struct redactor *redactor, struct bytes *out)
{
    CLEANUP(bytes_free) struct bytes value = {0};
    TRY(substitute_in_basic(rules, field->value, redactor, &value)
            ?: substitute(rules, field->value, MAX_WRITTEN_BYTES, &value));
    return http_append_field(out, field->name, value.data);
}

static int write_fields(const struct http_head *head, const struct rewrite_rules *rules,
                        struct redactor *redactor, struct bytes *out)
{
    bool gets_secrets = rules->secret_count > 0 && is_for_destination(head, &rules->destination);
    for (size_t i = 0, start = out->size; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];
        if (http_is_hop_by_hop(field->name) ||
            (rules->secret_count > 0 && http_name_is_among(field->name, hiding_fields)) ||
            (rules->upstream && strcasecmp(field->name, "Host") == 0))
            continue;
        TRY(gets_secrets && strcasecmp(field->name, "Host") != 0
                ? write_with_secrets(field, rules, redactor, out)
                : http_append_field(out, field->name, field->value));
        if (out->size - start > MAX_WRITTEN_BYTES)
            return -E2BIG;
    }
    return rules->secret_count > 0 ? http_append_field(out, "Accept-Encoding", "identity") : 0;
}

static int write_start(const struct http_head *head, const struct rewrite_rules *rules,
                       struct bytes *out)
{
    const struct destination_text site = destination_format(&rules->destination);
    TRY(bytes_append_format(out, "%s %s%s%s HTTP/1.%d\r\n", head->method,
                            rules->upstream ? "http://" : "", rules->upstream ? site.text : "",
                            head->target, !head->is_old));
    if (!rules->upstream)
        return 0;
    TRY(http_append_field(out, "Host", site.text));
    const char *login = rules->upstream->login;
    return login[0] ? bytes_append_format(out, "Proxy-Authorization: " BASIC "%s\r\n", login) : 0;
}

static int write_end(const struct http_head *head, const struct request_traits *traits,
                     struct bytes *out)
{
    if (head->framing == FRAMING_LENGTH)
        TRY(bytes_append_format(out, "Content-Length: %" PRIu64 "\r\n", head->length));
    if (traits->is_chunked)
        TRY(http_append_field(out, "Transfer-Encoding", "chunked"));
    return bytes_append_text(out, traits->asks_for_websocket
                                      ? "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
                                  : traits->is_last ? "Connection: close\r\n\r\n"
                                                    : "\r\n");
}

static struct request_traits find_traits(const struct http_head *head)
{
    bool has_body = head->framing == FRAMING_CHUNKED || head->length > 0;
    return (struct request_traits){
        .is_head = strcmp(head->method, "HEAD") == 0,
        .is_old = head->is_old,
        .is_chunked = head->framing == FRAMING_CHUNKED,
        .asks_for_websocket =
            !has_body && strcasecmp(http_find(head, "Upgrade") ?: "", "websocket") == 0,
        .is_last = head->is_old || !head->keeps_alive ||
                   (has_body && http_name_is_among(head->method, bodiless_methods)),
    };
}

int request_head_write(const struct http_head *head, const struct rewrite_rules *rules,
                       struct redactor *redactor, struct bytes *out, struct request_traits *traits,
                       struct error *error)
{
    *traits = find_traits(head);
    if (http_name_is_among(head->method, refused_methods))
        return fail(error, EINVAL, "the method %s is not passed on", head->method);
    if (rules->upstream && head->target[0] != '/')
        return fail(error, EINVAL, "the request's path must begin with /");
    if (traits->is_old && traits->is_chunked)
        return fail(error, EINVAL, "HTTP/1.0 has no chunks");
    CLEANUP(bytes_free) struct bytes text = {0};
    int status = write_start(head, rules, &text) ?: write_fields(head, rules, redactor, &text);
    status = status ?: write_end(head, traits, &text);
    status = status ?: bytes_append(out, text.data, text.size);
    return status < 0 ? fail(error, -status, "the request's head is too large") : 0;
}
