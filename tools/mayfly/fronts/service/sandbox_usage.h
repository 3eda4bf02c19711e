/* Moves what the meters of lasting sandboxes show into their tenants' usage, exactly once. */
#pragma once

#include "mayfly/fronts/service/store.h"

/* Also makes the meters' folder, without which keepers write nothing. For one thread at a time.
 * `collected_ns` starts as 0, and lets it pass over the meters that have not changed. */
int sandbox_usage_collect(struct store *store, const struct places *places, int64_t *collected_ns,
                          struct error *error);
