/* Reads one direction of an HTTP/1 connection with llhttp. The peer may be hostile. Whoever passes
 * a message on writes it anew from what is here, so that no oddity of its framing gets through. */
#pragma once

#include <stdint.h>

#include "mayfly/common/bytes.h"

#define MAX_HEAD_BYTES (64 << 10)
#define MAX_HEAD_FIELDS 200

enum http_framing {
    FRAMING_NONE, /* there is no body */
    FRAMING_LENGTH,
    FRAMING_CHUNKED,
    FRAMING_UNTIL_CLOSE,
};

/* A name is a token. No text has a control character, except that a value may have tabs. */
struct http_field {
    const char *name;
    const char *value;
};

struct http_head {
    const char *method; /* of a request, with its target */
    const char *target;
    unsigned status; /* of a reply, with its reason */
    const char *reason;
    bool is_old; /* HTTP/1.0 */
    bool keeps_alive;
    enum http_framing framing;
    uint64_t length; /* for FRAMING_LENGTH */
    struct http_field fields[MAX_HEAD_FIELDS];
    size_t field_count;
};

enum http_event {
    HTTP_NEEDS_MORE,
    HTTP_HAS_HEAD,
    HTTP_HAS_ENDED,
};

/* Starts as all zeros but for `reads_requests`, and must not move. */
struct http_reader {
    bool reads_requests;
    bool answers_head; /* the caller sets this while the reply to a HEAD request is due */

    struct http_head head; /* from HTTP_HAS_HEAD until the next message begins */
    struct bytes body;     /* what has come of it, without framing. The caller empties this */
    const char *mistake;   /* after -EPROTO */

    struct http_parse *parse;
};

/* Takes bytes off the front of `input` up to the next event, which it returns. Trailers are
 * dropped. -EPROTO if it is not HTTP, or the head is too large. */
int http_read(struct http_reader *reader, struct bytes *input);

/* For the end of the connection: HTTP_HAS_ENDED if that ends a body, HTTP_NEEDS_MORE between two
 * messages, and otherwise -EPROTO. */
int http_read_end(struct http_reader *reader);

void http_reader_free(struct http_reader *reader);

/* The value of the first field of that name, or NULL. */
const char *http_find(const struct http_head *head, const char *name);

/* Whether `name` is among `names`, which ends with NULL. Letter case does not matter. */
bool http_name_is_among(const char *name, const char *const *names);

/* Whether a field is about one connection or the framing on it, and so is never passed on. */
bool http_is_hop_by_hop(const char *name);

/* Appends the field's line. */
int http_append_field(struct bytes *to, const char *name, const char *value);
