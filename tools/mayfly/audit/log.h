/* The audit log's files in the state folder: audit.jsonl, and those that it was rotated into. */
#pragma once

#include "mayfly/common/places.h"
#include "mayfly/common/texts.h"

#define LOG_FORMAT_VERSION 1
#define LOG_NAME "audit.jsonl"

/* Stamps and chains `record`, a JSON object on one line that is not empty, and appends it. */
int log_append(const struct places *places, const char *record, struct error *error);

/* Makes all that has been appended survive a loss of power. It keeps no writer out meanwhile. */
int log_sync(const struct places *places);

/* Returns the descriptor that keeps writers out, or a negative errno. */
int log_lock(const struct places *places);

/* Adds the names of the rotated files, oldest first. */
int log_list_rotated(int folder_fd, struct texts *names);

/* The time as records have it, which sorts as text. */
struct log_time {
    char text[32];
};

struct log_time log_time_of(long long realtime_ns);
