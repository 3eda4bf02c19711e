/* Which tenant gets the next free slot: the one with the fewest jobs running, and among those the
 * one whose last turn is longest ago. The caller does the locking. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One tenant's standing. `turns` below is a counter that all tenants share, and starts as 0. */
struct share {
    uint64_t running; /* kept by the caller */
    uint64_t last_turn;
};

/* For a tenant that had no jobs. It goes just ahead of whoever got the last slot, so that it soon
 * gets one, and yet tenants that come and go starve nobody. */
struct share share_join(uint64_t turns);

/* The tenant has been given a slot. */
void share_take_turn(struct share *share, uint64_t *turns);

/* False for equals, of which the caller takes the one that joined first. */
bool share_precedes(const struct share *share, const struct share *other);
