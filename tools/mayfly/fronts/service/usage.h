/* What tenants have used, by the day in UTC. It is kept for good. */
#pragma once

#include "mayfly/fronts/service/store.h"

struct usage {
    int64_t jobs;
    int64_t sandbox_ns;
    int64_t cpu_ns;
};

/* Adds to today's, within the caller's transaction. */
int usage_add(struct store *store, const char *tenant, const struct usage *usage,
              struct error *error);
