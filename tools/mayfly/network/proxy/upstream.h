/* Asks an upstream proxy for a connection, with CONNECT. */
#pragma once

#include "mayfly/network/http_reader.h"
#include "mayfly/network/proxy/resolver.h"

/* Finds the upstream proxy as any of the host's programs would, so before confinement. */
int upstream_resolve(const struct upstream_proxy *proxy, struct addresses *found,
                     struct error *error);

/* For a socket that has just connected to it. */
int upstream_ask(int fd, const struct upstream_proxy *proxy, const struct destination *destination);

/* Reads its answer with a reader of replies, and not a byte more. Returns the status, or 0 if more
 * is to come. */
int upstream_read_answer(int fd, struct http_reader *reader);
