#include "mayfly/network/intercept/rewriter.h"

#include <string.h>

#include "vmm/base/cleanup.h"

#define LAST_CHUNK "0\r\n\r\n"
#define BAD_REQUEST "400 Bad Request"
#define BAD_GATEWAY "502 Bad Gateway"

/* A proxy's error pages can quote the request, also inside a link. */
static int hide_login(struct redactor *redactor, const char *login)
{
    CLEANUP(bytes_free) struct bytes plain = {0};
    CLEANUP(bytes_free) struct bytes in_link = {0};
    TRY(bytes_append(&plain, login, strcspn(login, "=")));
    for (const char *at = plain.data; *at; at++)
        TRY(strchr("+/", *at) ? bytes_append_format(&in_link, "%%%02X", *at)
                              : bytes_append(&in_link, at, 1));
    return redactor_add(redactor, plain.data, "hidden")
               ?: redactor_add(redactor, in_link.data, "hidden");
}

int rewriter_open(struct rewriter *rewriter, const struct rewrite_rules *rules)
{
    *rewriter = (struct rewriter){.rules = *rules, .requests.reads_requests = true};
    for (size_t i = 0; i < rules->secret_count; i++)
        TRY(redactor_add_with_base64(&rewriter->redactor, rules->secrets[i]->value,
                                     rules->secrets[i]->placeholder.text));
    if (rules->upstream && rules->upstream->login[0])
        TRY(hide_login(&rewriter->redactor, rules->upstream->login));
    rewriter->lasting_redactions = redactor_count(&rewriter->redactor);
    return 0;
}

void rewriter_free(struct rewriter *rewriter)
{
    bytes_free(&rewriter->from_client);
    bytes_free(&rewriter->from_server);
    bytes_free(&rewriter->to_client);
    bytes_free(&rewriter->to_server);
    http_reader_free(&rewriter->requests);
    http_reader_free(&rewriter->replies);
    redactor_free(&rewriter->redactor);
    bytes_free(&rewriter->frames.waiting);
}

/* Answers in the server's place with the complaint, unless its reply has begun. */
static int give_up(struct rewriter *rewriter, const char *status)
{
    const char *text = rewriter->complaint.text;
    bool is_answered =
        !rewriter->reply_has_begun &&
        bytes_append_format(&rewriter->to_client,
                            "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                            "Connection: close\r\n\r\nmayfly: %s\n",
                            status, strlen("mayfly: \n") + strlen(text), text) == 0;
    rewriter->state = is_answered ? REWRITER_ENDED : REWRITER_CUT;
    return 0;
}

static int refuse_request(struct rewriter *rewriter, const char *mistake)
{
    fail(&rewriter->complaint, EPROTO, "a request to %s is not passed on: %s",
         destination_format(&rewriter->rules.destination).text, mistake);
    return give_up(rewriter, BAD_REQUEST);
}

/* `mistake` is never the server's own text, which could hold a value. */
static int refuse_reply(struct rewriter *rewriter, const char *mistake)
{
    fail(&rewriter->complaint, EPROTO, "a reply from %s is not passed on: %s",
         destination_format(&rewriter->rules.destination).text, mistake);
    return give_up(rewriter, BAD_GATEWAY);
}

static int move_body(struct bytes *body, bool is_chunked, struct bytes *to)
{
    if (!is_chunked || body->size == 0)
        return bytes_move(body, to);
    TRY(bytes_append_format(to, "%zx\r\n", body->size));
    return bytes_move(body, to) ?: bytes_append_text(to, "\r\n");
}

static int begin_request(struct rewriter *rewriter)
{
    rewriter->reply_has_begun = false;
    if (rewriter->complaint.text[0])
        return give_up(rewriter, BAD_GATEWAY);
    struct error error;
    redactor_keep_first(&rewriter->redactor, rewriter->lasting_redactions);
    if (request_head_write(&rewriter->requests.head, &rewriter->rules, &rewriter->redactor,
                           &rewriter->to_server, &rewriter->request, &error) < 0)
        return refuse_request(rewriter, error.text);
    rewriter->request_is_open = rewriter->reply_is_due = true;
    rewriter->replies.answers_head = rewriter->request.is_head;
    return 1;
}

/* This and step_reply return 1 if there may be more to do. */
static int step_request(struct rewriter *rewriter)
{
    if (rewriter->reply_is_due && !rewriter->request_is_open)
        return 0;
    int event = http_read(&rewriter->requests, &rewriter->from_client);
    if (event < 0) {
        rewriter->reply_has_begun &= rewriter->request_is_open;
        return refuse_request(rewriter, rewriter->requests.mistake);
    }
    if (event == HTTP_HAS_HEAD)
        return begin_request(rewriter);
    TRY(move_body(&rewriter->requests.body, rewriter->request.is_chunked, &rewriter->to_server));
    if (event == HTTP_NEEDS_MORE)
        return 0;
    rewriter->request_is_open = false;
    TRY(bytes_append_text(&rewriter->to_server, rewriter->request.is_chunked ? LAST_CHUNK : ""));
    return 1;
}

static bool is_unreadable(const struct http_head *head)
{
    for (size_t i = 0; i < head->field_count; i++)
        if (strcasecmp(head->fields[i].name, "Content-Encoding") == 0 &&
            strcasecmp(head->fields[i].value, "identity") != 0)
            return true;
    return head->status == 206;
}

/* A body that is redacted may change its length, so it goes in chunks or until the end. */
static int write_framing(struct rewriter *rewriter, struct bytes *text)
{
    const struct http_head *head = &rewriter->replies.head;
    const char *length = http_find(head, "Content-Length");
    bool keeps_length =
        head->framing == FRAMING_NONE ||
        (head->framing == FRAMING_LENGTH && (head->length == 0 || !rewriter->reply_is_redacted));
    rewriter->reply_is_chunked =
        !keeps_length && !rewriter->request.is_old && head->framing != FRAMING_UNTIL_CLOSE;
    if (head->status == 101)
        return bytes_append_text(text, "Upgrade: websocket\r\nConnection: Upgrade\r\n");
    if (head->status < 200)
        return 0;
    rewriter->request.is_last |= !head->keeps_alive;
    if (keeps_length && length)
        TRY(http_append_field(text, "Content-Length", length));
    if (rewriter->reply_is_chunked)
        TRY(http_append_field(text, "Transfer-Encoding", "chunked"));
    return rewriter->request.is_last ? http_append_field(text, "Connection", "close") : 0;
}

static int redact_whole(struct rewriter *rewriter, const char *text, struct bytes *to)
{
    return redactor_run(&rewriter->redactor, text, strlen(text), true, to);
}

static int begin_reply(struct rewriter *rewriter)
{
    const struct http_head *head = &rewriter->replies.head;
    bool has_secrets = rewriter->rules.secret_count > 0;
    if (has_secrets && head->framing != FRAMING_NONE && is_unreadable(head))
        return refuse_reply(rewriter, "it is compressed or partial, so it could hide a secret");
    if (head->status == 101 && !rewriter->request.asks_for_websocket)
        return refuse_reply(rewriter, "it switches protocols unasked");
    if (rewriter->rules.upstream && head->status == 407)
        return refuse_reply(rewriter, "the upstream proxy wants another user and password");
    rewriter->reply_is_redacted =
        has_secrets || (rewriter->lasting_redactions > 0 && head->status >= 400);
    CLEANUP(bytes_free) struct bytes fields = {0};
    TRY(bytes_append_format(&fields, "%s\r\n", head->reason));
    for (size_t i = 0; i < head->field_count; i++)
        if (!http_is_hop_by_hop(head->fields[i].name) &&
            !(has_secrets && strcasecmp(head->fields[i].name, "Accept-Ranges") == 0))
            TRY(http_append_field(&fields, head->fields[i].name, head->fields[i].value));
    TRY(bytes_append_format(&rewriter->to_client, "HTTP/1.1 %u ", head->status));
    TRY(redact_whole(rewriter, fields.data, &rewriter->to_client));
    TRY(write_framing(rewriter, &rewriter->to_client));
    TRY(bytes_append_text(&rewriter->to_client, "\r\n"));
    rewriter->reply_has_begun = head->status >= 200 || head->status == 101;
    return 1;
}

static int pass_reply_body(struct rewriter *rewriter, bool is_last)
{
    struct bytes *body = &rewriter->replies.body;
    CLEANUP(bytes_free) struct bytes clean = {0};
    if (rewriter->reply_is_redacted) {
        TRY(redactor_run(&rewriter->redactor, body->data, body->size, is_last, &clean));
        bytes_drop(body, body->size);
        body = &clean;
    }
    return move_body(body, rewriter->reply_is_chunked, &rewriter->to_client);
}

static int end_reply(struct rewriter *rewriter)
{
    unsigned status = rewriter->replies.head.status;
    if (status == 101)
        rewriter->state = rewriter->rules.secret_count > 0 ? REWRITER_WEBSOCKET : REWRITER_RAW;
    if (status < 200)
        return 1;
    TRY(pass_reply_body(rewriter, true));
    TRY(bytes_append_text(&rewriter->to_client, rewriter->reply_is_chunked ? LAST_CHUNK : ""));
    rewriter->reply_is_due = false;
    /* A server that answers early may not read the rest, or take it for a request. */
    if (rewriter->request.is_last || rewriter->request_is_open)
        rewriter->state = REWRITER_ENDED;
    return 1;
}

static int step_reply(struct rewriter *rewriter)
{
    if (!rewriter->reply_is_due) {
        /* Such as a 408 on a connection that has been idle. */
        if (rewriter->from_server.size > 0)
            rewriter->state = REWRITER_ENDED;
        return 0;
    }
    int event = http_read(&rewriter->replies, &rewriter->from_server);
    if (event < 0)
        return refuse_reply(rewriter, rewriter->replies.mistake);
    if (event == HTTP_NEEDS_MORE)
        return pass_reply_body(rewriter, false);
    return event == HTTP_HAS_HEAD ? begin_reply(rewriter) : end_reply(rewriter);
}

static int pass_frames(struct rewriter *rewriter)
{
    int status = websocket_scan(&rewriter->frames, &rewriter->redactor, &rewriter->from_server,
                                &rewriter->to_client);
    if (status == -EPERM || status == -EPROTO)
        return refuse_reply(rewriter, status == -EPERM ? "a WebSocket message holds a secret"
                                                       : "a WebSocket message cannot be checked");
    return status;
}

static int run(struct rewriter *rewriter)
{
    for (int more = 1; more > 0 && rewriter->state == REWRITER_HTTP;) {
        /* What a server sent too early must not pass for the reply to the next request. */
        TRY(more = rewriter->reply_is_due ? 0 : step_reply(rewriter));
        if (rewriter->state == REWRITER_HTTP)
            TRY(more = step_request(rewriter));
        if (more == 0 && rewriter->state == REWRITER_HTTP)
            TRY(more = step_reply(rewriter));
    }
    if (rewriter->state == REWRITER_WEBSOCKET)
        TRY(pass_frames(rewriter));
    if (rewriter->state == REWRITER_RAW)
        TRY(bytes_move(&rewriter->from_server, &rewriter->to_client));
    if (rewriter->state == REWRITER_WEBSOCKET || rewriter->state == REWRITER_RAW)
        TRY(bytes_move(&rewriter->from_client, &rewriter->to_server));
    return 0;
}

static void cut_on_failure(struct rewriter *rewriter, int status)
{
    if (status < 0)
        rewriter->state = REWRITER_CUT;
}

void rewriter_run(struct rewriter *rewriter)
{
    cut_on_failure(rewriter, run(rewriter));
}

void rewriter_end_server(struct rewriter *rewriter)
{
    if (rewriter->state == REWRITER_HTTP && rewriter->reply_is_due) {
        int event = http_read_end(&rewriter->replies);
        cut_on_failure(rewriter, event == HTTP_HAS_ENDED ? end_reply(rewriter) : -EPIPE);
    }
    if (!rewriter_is_over(rewriter))
        rewriter->state = REWRITER_ENDED;
}
