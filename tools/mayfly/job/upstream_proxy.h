/* The HTTP proxy through which a host reaches the outside. */
#pragma once

#include "mayfly/job/destination.h"

#define UPSTREAM_PASSWORD_VARIABLE "MAYFLY_UPSTREAM_PASSWORD"
#define MAX_UPSTREAM_LOGIN_BYTES 768

/* All zeros is none. */
struct upstream_proxy {
    struct destination server;
    char login[MAX_UPSTREAM_LOGIN_BYTES / 3 * 4 + 1]; /* USER:PASSWORD in base64, or empty */
};

static inline bool upstream_proxy_is_set(const struct upstream_proxy *proxy)
{
    return proxy->server.port != 0;
}

/* Reads [http://][USER[:PASSWORD]@]HOST[:PORT]. A user with no password gets that of
 * UPSTREAM_PASSWORD_VARIABLE, which is then removed. No message repeats a part of the URL. */
int upstream_proxy_parse(struct upstream_proxy *proxy, const char *url, struct error *error);
