/* The service's log: one JSON object a line, on stderr. Never give it code, output or secrets. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* `level` is "info", "warning" or "error". Releases `details`, an object or NULL. */
void log_event(const char *level, const char *event, json_t *details);

/* An "error" with a `message`, which may hold any bytes. */
void log_failure(const char *event, const char *message);

/* A time on the wall clock as the service writes them all: RFC 3339, in UTC, to the millisecond. */
json_t *json_time(int64_t ns);
json_t *json_time_or_null(int64_t ns_or_0);
