/* Writes the head of a job's request as the server is to get it. This is the one place where a
 * secret's value goes into a request. */
#pragma once

#include "mayfly/network/config.h"
#include "mayfly/network/http_reader.h"
#include "mayfly/network/intercept/redactor.h"

/* For one connection. It has secrets or an upstream proxy, and never both. */
struct rewrite_rules {
    struct destination destination;
    const struct proxy_secret *secrets[MAX_SECRETS]; /* the server must have been verified */
    size_t secret_count;
    const struct upstream_proxy *upstream; /* it takes the requests, and is told the destination */
};

/* What follows from the head for the rest of the exchange. */
struct request_traits {
    bool is_head;
    bool is_old;
    bool is_chunked;
    bool asks_for_websocket;
    bool is_last; /* on its connection */
};

/* Appends the head to `out`, and adds each Basic authentication that it made to `redactor`. Fails
 * with the reason if the request cannot be passed on. */
int request_head_write(const struct http_head *head, const struct rewrite_rules *rules,
                       struct redactor *redactor, struct bytes *out, struct request_traits *traits,
                       struct error *error);
