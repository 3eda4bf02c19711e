/* Who may use E2B's routes. A control request has an API key, which is a token of the service's.
 * The reply gives two tokens for the sandbox, and the SDK signs URLs with the first. Each is
 * derived from the key's id and the sandbox's seed, so it acts as that key, and ends with either.
 */
#pragma once

#include "mayfly/fronts/service/e2b/common.h"

enum sandbox_token_kind {
    TOKEN_FOR_ENVD,
    TOKEN_FOR_TRAFFIC,
};

/* The key's id, and 64 hexadecimal digits. */
struct sandbox_token {
    char text[80];
};

struct sandbox_token sandbox_token_of(const struct request *request, const struct record *record,
                                      enum sandbox_token_kind kind);

/* For a stream that goes on: fails once its key has been revoked. It looks once a second at most.
 */
int e2b_check_again(struct request *request, int64_t *checked_ns);
