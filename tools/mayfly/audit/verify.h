/* Checks the chain of the whole audit log. */
#pragma once

#include "mayfly/audit/chain.h"
#include "mayfly/common/places.h"

/* The caller sets the first group, or leaves it empty, and the rest as zeros. */
struct chain_check {
    char head[CHAIN_HASH_DIGITS + 1]; /* a hash that some line must have */
    char from[CHAIN_HASH_DIGITS + 1]; /* the one before the first line */

    struct chain_link last;
    uint64_t lines;
    bool head_seen;
};

/* Returns 1 if the log is intact, and 0 with the place and kind of the damage in `error`. */
int audit_verify(struct chain_check *check, const struct places *places, struct error *error);
