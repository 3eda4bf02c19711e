/* The living sandboxes, in memory. Their records stay the truth, since sandboxes also end by
 * themselves and `mayfly create` makes them too. Each call first catches up with what has changed
 * there, and so each record is parsed once. Safe from any thread. */
#pragma once

#include <stdint.h>

#include "mayfly/common/bytes.h"
#include "mayfly/common/places.h"

/* NULL if memory ran out. */
struct sandbox_index *sandbox_index_create(const struct places *places);
void sandbox_index_destroy(struct sandbox_index *index);

struct sandbox_count {
    uint64_t tenants_own;
    uint64_t count;
    uint64_t memory_bytes;
};

/* In both calls, a NULL tenant is every tenant. */
int sandbox_index_count(struct sandbox_index *index, const char *tenant,
                        struct sandbox_count *counted, struct error *error);

/* Appends a JSON array of the tenant's sandboxes as the routes describe them, oldest first. */
int sandbox_index_list(struct sandbox_index *index, const char *tenant, struct bytes *to,
                       struct error *error);
