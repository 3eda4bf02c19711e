/* Starts a keeper. */
#pragma once

#include "mayfly/network/credentials.h"
#include "mayfly/sandbox/wire.h"

struct keeper_launch {
    const struct places *places;
    const struct record *record;           /* of a new sandbox, or of a paused one to resume */
    const struct credentials *credentials; /* or NULL */
    struct limits asked;
    const struct frozen *from; /* FROZEN_NONE for a fresh sandbox */
    bool cold, shares_disk;
    int64_t max_cpu_time_ns; /* the tenant's, or 0 */
    int cancel_fd;
};

/* Returns once the sandbox is ready. If this fails or the caller dies, there is no new sandbox, and
 * a paused one is paused or runs. -EWOULDBLOCK if that one has another keeper, or is not paused. */
int launch_keeper(const struct keeper_launch *launch, struct sandbox_id *id, struct result *result);
