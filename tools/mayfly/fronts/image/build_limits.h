/* The user ids and the cgroup of one build. */
#pragma once

#include <stdbool.h>

#include "mayfly/warden/cgroup.h"

struct build_limits {
    /* With a whole range of ids, or -1 if the caller has just its own. Children inherit it. */
    int user_namespace;
    uid_t root_id; /* the host's id for its root */
    struct warden_cgroup cgroup;
};

/* build_limits_close follows even a failure. */
int build_limits_open(struct build_limits *limits, uint64_t memory_bytes, struct error *error);
void build_limits_close(struct build_limits *limits);
