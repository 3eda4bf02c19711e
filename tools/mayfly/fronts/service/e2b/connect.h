/* The Connect protocol with JSON, in which envd's calls come. These fail through the request. */
#pragma once

#include "mayfly/fronts/service/e2b/common.h"

#define CONNECT_STREAM_TYPE "application/connect+json"
#define MAX_CONNECT_BYTES (16 << 20)

/* The call's one message, whether or not its reply is a stream. The caller releases it. */
int connect_read(struct request *request, json_t **message);

/* The user whom the call names, for the caller to free, or NULL. */
int connect_read_user(struct request *request, char **user);

/* A time that a header gives in `unit_ns`, or 0. */
int64_t connect_header_ns(const struct request *request, const char *name, int64_t unit_ns);

/* Makes a feed for a stream, as sandbox_feed_begin does. */
int connect_begin(struct sandbox_feed **feed, struct request *request,
                  int (*fill)(struct feed *feed));

/* For a `fill`. The first releases `message`. The second ends the stream, with an error if there
 * is a `code`, and returns 1. */
int connect_add(struct feed *feed, json_t *message);
int connect_end(struct feed *feed, const char *code, const char *cause);

/* For a `fill` that has waited, and got `status` from its source. Returns 0 if it may go on. */
int connect_check(struct sandbox_feed *feed, int status);
