/* One HTTP connection between a job and a server, as bytes in and bytes out. Requests get their
 * secrets, or the form that an upstream proxy wants, and replies lose every secret's value. It does
 * no I/O, so it can be fuzzed. A request is passed on only once the reply to the last has ended. */
#pragma once

#include "mayfly/network/intercept/request_head.h"
#include "mayfly/network/intercept/websocket.h"

enum rewriter_state {
    REWRITER_HTTP,
    REWRITER_WEBSOCKET,
    REWRITER_RAW,   /* bytes pass unread */
    REWRITER_ENDED, /* `to_client` is the last that the client gets */
    REWRITER_CUT,   /* the same, and it must not look whole */
};

/* Must not move. */
struct rewriter {
    struct rewrite_rules rules;
    enum rewriter_state state;

    /* The caller appends to the first two, and takes from the others. */
    struct bytes from_client, from_server;
    struct bytes to_client, to_server;

    /* Why it refused to go on, if that has a text. If the caller sets one, it is the answer to the
     * first request. */
    struct error complaint;

    struct http_reader requests, replies;
    struct redactor redactor;
    size_t lasting_redactions; /* the others belong to one request */
    struct websocket_scan frames;
    struct request_traits request;
    bool request_is_open; /* its body has yet to end */
    bool reply_is_due;
    bool reply_has_begun;
    bool reply_is_chunked; /* as the client gets it */
    bool reply_is_redacted;
};

/* rewriter_free follows either way. */
int rewriter_open(struct rewriter *rewriter, const struct rewrite_rules *rules);
void rewriter_free(struct rewriter *rewriter);

/* Takes what it can of the input. What is left of `from_client` waits for a reply. */
void rewriter_run(struct rewriter *rewriter);

/* Follows the rewriter_run for the server's last bytes. */
void rewriter_end_server(struct rewriter *rewriter);

static inline bool rewriter_is_over(const struct rewriter *rewriter)
{
    return rewriter->state == REWRITER_ENDED || rewriter->state == REWRITER_CUT;
}
