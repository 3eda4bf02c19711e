/* Sandboxes that are started before their job arrives, for a front that runs many.
 *
 * When a clone's job is over, a thread takes the clone apart and restores a new one of the same
 * template, which stays paused. So the pool follows what is being asked for, and no clone serves
 * two jobs. Levels with no templates make no use of it. Any thread may call these. */
#pragma once

#include "vmm/base/error.h"

#define MAX_READY_SANDBOXES 1024

struct ready_pool;

/* Holds up to `max`: one more displaces the one that has waited longest. */
int ready_pool_open(struct ready_pool **pool, unsigned max, struct error *error);

/* No job may be using it. Like the next, it takes NULL. */
void ready_pool_close(struct ready_pool **pool);

unsigned ready_pool_count(struct ready_pool *pool);
