/* The living sandboxes, in memory. Their records stay the truth, since sandboxes also end by
 * themselves and `mayfly create` makes them too. Each call first catches up with what has changed
 * there, and so each record is parsed once. Safe from any thread. */
#pragma once

#include <stdint.h>

#include "mayfly/common/bytes.h"
#include "mayfly/common/places.h"
#include "mayfly/fronts/service/ledger.h"
#include "mayfly/sandbox/record.h"

/* It keeps the `paused_bytes` of the ledgers. NULL if memory ran out. */
struct sandbox_index *sandbox_index_create(const struct places *places, struct ledgers *ledgers);
void sandbox_index_destroy(struct sandbox_index *index);

/* Of those that run. */
struct sandbox_count {
    uint64_t tenants_own;
    uint64_t count;
    uint64_t memory_bytes;
};

/* In these calls, a NULL tenant is every tenant. */
int sandbox_index_count(struct sandbox_index *index, const char *tenant,
                        struct sandbox_count *counted, struct error *error);

/* Appends a JSON array of the tenant's sandboxes that have those labels, as the routes describe
 * them, oldest first. */
int sandbox_index_list(struct sandbox_index *index, const char *tenant, const struct texts *labels,
                       struct bytes *to, struct error *error);

struct sandbox_summary {
    struct sandbox_id id;
    char tenant[NAME_CAPACITY];
    char seed[SEED_DIGITS + 1];
    bool is_paused;
    int64_t created_ns;
};

/* The same as an array of those. */
int sandbox_index_summarize(struct sandbox_index *index, const char *tenant,
                            const struct texts *labels, struct bytes *to, struct error *error);
