#include "mayfly/network/http_reader.h"

#include <ctype.h>
#include <llhttp.h>
#include <string.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define TOKEN_MARKS "!#$%&'*+-.^_`|~"

enum http_phase {
    PHASE_BETWEEN,
    PHASE_HEAD,
    PHASE_BODY,
    PHASE_ENDED,
};

struct http_parse {
    llhttp_t parser;
    enum http_phase phase;
    bool is_in_name;
    struct bytes text; /* the target or reason, and then names and values, with NULs between */
};

static int complain(struct http_reader *reader, const char *mistake)
{
    reader->mistake = mistake;
    return -EPROTO;
}

static int keep_text(struct http_reader *reader, const char *data, size_t size)
{
    struct http_parse *parse = reader->parse;
    if (parse->phase != PHASE_HEAD)
        return 0;
    if (parse->text.size + size > MAX_HEAD_BYTES)
        return complain(reader, "its head is larger than 64K");
    return bytes_append(&parse->text, data, size) < 0 ? complain(reader, "memory ran out") : 0;
}

/* llhttp takes only -1 for a callback's failure. */
static int on_text(llhttp_t *parser, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)data[i]) && data[i] != '\t')
            return complain(parser->data, "its head has a control character"), -1;
    return keep_text(parser->data, data, size) < 0 ? -1 : 0;
}

static int end_text(llhttp_t *parser, bool name_follows)
{
    struct http_reader *reader = parser->data;
    reader->parse->is_in_name = name_follows;
    return keep_text(reader, "", 1) < 0 ? -1 : 0;
}

static int on_name(llhttp_t *parser, const char *data, size_t size)
{
    const struct http_reader *reader = parser->data;
    return (reader->parse->is_in_name ? 0 : end_text(parser, true)) ?: on_text(parser, data, size);
}

static int on_name_end(llhttp_t *parser)
{
    return end_text(parser, false);
}

static int on_begin(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    reader->parse->phase = PHASE_HEAD;
    reader->parse->text.size = 0;
    return keep_text(reader, "", 0) < 0 ? -1 : 0;
}

static int on_head_end(llhttp_t *parser)
{
    ((struct http_reader *)parser->data)->parse->phase = PHASE_BODY;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    return bytes_append(&((struct http_reader *)parser->data)->body, data, size) < 0 ? -1 : 0;
}

static int on_end(llhttp_t *parser)
{
    ((struct http_reader *)parser->data)->parse->phase = PHASE_ENDED;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_message_begin = on_begin,
    .on_url = on_text,
    .on_status = on_text,
    .on_header_field = on_name,
    .on_header_field_complete = on_name_end,
    .on_header_value = on_text,
    .on_headers_complete = on_head_end,
    .on_body = on_body,
    .on_message_complete = on_end,
};

/* Each message gets a new parser, so none of llhttp's ideas about upgrades outlasts one. */
static void restart(struct http_reader *reader)
{
    struct http_parse *parse = reader->parse;
    llhttp_init(&parse->parser, reader->reads_requests ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    parse->parser.data = reader;
    parse->phase = PHASE_BETWEEN;
    parse->is_in_name = false;
}

static bool is_token(const char *name)
{
    const char *at = name;
    while (*at && (isalnum((unsigned char)*at) || strchr(TOKEN_MARKS, *at)))
        at++;
    return at > name && !*at;
}

static int list_fields(struct http_reader *reader)
{
    struct http_head *head = &reader->head;
    const struct bytes *text = &reader->parse->text;
    for (char *name = strchr(text->data, '\0') + 1; name < text->data + text->size;) {
        char *value = strchr(name, '\0') + 1;
        if (!is_token(name) || value > text->data + text->size)
            return complain(reader, "a header's name is not valid");
        if (head->field_count == MAX_HEAD_FIELDS)
            return complain(reader, "it has more than 200 headers");
        head->fields[head->field_count++] = (struct http_field){name, value};
        char *end = strchr(value, '\0');
        name = end + 1;
        while (end > value && isblank((unsigned char)end[-1]))
            *--end = '\0';
    }
    return 0;
}

static int find_framing(struct http_reader *reader)
{
    struct http_head *head = &reader->head;
    const llhttp_t *parser = &reader->parse->parser;
    size_t codings = 0;
    for (const struct http_field *each = head->fields; each < head->fields + head->field_count;
         each++)
        if (strcasecmp(each->name, "Transfer-Encoding") == 0 &&
            (++codings > 1 || strcasecmp(each->value, "chunked") != 0))
            return complain(reader, "its Transfer-Encoding is not just chunked");
    if ((codings > 0) != !!(parser->flags & F_CHUNKED) ||
        (codings > 0 && (parser->flags & F_CONTENT_LENGTH)))
        return complain(reader, "its length is ambiguous");
    bool is_empty = !reader->reads_requests && (reader->answers_head || head->status < 200 ||
                                                head->status == 204 || head->status == 304);
    head->length = parser->content_length;
    head->framing = is_empty                           ? FRAMING_NONE
                    : codings > 0                      ? FRAMING_CHUNKED
                    : parser->flags & F_CONTENT_LENGTH ? FRAMING_LENGTH
                    : reader->reads_requests           ? FRAMING_NONE
                                                       : FRAMING_UNTIL_CLOSE;
    head->keeps_alive = head->framing != FRAMING_UNTIL_CLOSE &&
                        !(parser->flags & F_CONNECTION_CLOSE) &&
                        (!head->is_old || (parser->flags & F_CONNECTION_KEEP_ALIVE));
    return 0;
}

static int take_head(struct http_reader *reader)
{
    struct http_parse *parse = reader->parse;
    const llhttp_t *parser = &parse->parser;
    struct http_head *head = &reader->head;
    *head = (struct http_head){.is_old = parser->http_minor == 0};
    if (reader->reads_requests) {
        head->method = llhttp_method_name(parser->method);
        head->target = parse->text.data;
    } else {
        head->status = parser->status_code;
        head->reason = parse->text.data;
    }
    if (parser->http_major != 1 ||
        (reader->reads_requests ? strpbrk(head->target, " \t") != NULL
                                : head->status < 100 || head->status > 999))
        return complain(reader, "its first line is not that of HTTP/1");
    TRY(list_fields(reader));
    TRY(find_framing(reader));
    if (head->framing == FRAMING_NONE || (head->framing == FRAMING_LENGTH && head->length == 0))
        parse->phase = PHASE_ENDED;
    return HTTP_HAS_HEAD;
}

int http_read(struct http_reader *reader, struct bytes *input)
{
    if (!reader->parse) {
        if (!(reader->parse = calloc(1, sizeof *reader->parse)))
            return complain(reader, "memory ran out");
        restart(reader);
    }
    struct http_parse *parse = reader->parse;
    if (parse->phase != PHASE_ENDED) {
        if (input->size == 0)
            return HTTP_NEEDS_MORE;
        llhttp_errno_t outcome = llhttp_execute(&parse->parser, input->data, input->size);
        if (outcome == HPE_OK) {
            bytes_drop(input, input->size);
            return HTTP_NEEDS_MORE;
        }
        if (outcome != HPE_PAUSED)
            return complain(reader, reader->mistake ?: llhttp_get_error_reason(&parse->parser));
        bytes_drop(input, (size_t)(llhttp_get_error_pos(&parse->parser) - input->data));
        llhttp_resume(&parse->parser);
        if (parse->phase == PHASE_BODY)
            return take_head(reader);
    }
    restart(reader);
    return HTTP_HAS_ENDED;
}

int http_read_end(struct http_reader *reader)
{
    enum http_phase phase = reader->parse ? reader->parse->phase : PHASE_BETWEEN;
    if (phase == PHASE_BETWEEN)
        return HTTP_NEEDS_MORE;
    if (phase == PHASE_HEAD || (phase == PHASE_BODY && reader->head.framing != FRAMING_UNTIL_CLOSE))
        return complain(reader, "it was cut short");
    restart(reader);
    return HTTP_HAS_ENDED;
}

void http_reader_free(struct http_reader *reader)
{
    if (reader->parse)
        bytes_free(&reader->parse->text);
    free(TAKE(reader->parse));
    bytes_free(&reader->body);
}

const char *http_find(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->field_count; i++)
        if (strcasecmp(head->fields[i].name, name) == 0)
            return head->fields[i].value;
    return NULL;
}

bool http_name_is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

bool http_is_hop_by_hop(const char *name)
{
    static const char *const names[] = {"Connection",
                                        "Keep-Alive",
                                        "Proxy-Connection",
                                        "Proxy-Authorization",
                                        "Proxy-Authenticate",
                                        "TE",
                                        "Trailer",
                                        "Transfer-Encoding",
                                        "Content-Length",
                                        "Upgrade",
                                        NULL};
    return http_name_is_among(name, names);
}

int http_append_field(struct bytes *to, const char *name, const char *value)
{
    return bytes_append_format(to, "%s: %s\r\n", name, value);
}
