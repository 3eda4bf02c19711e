/* Sandboxes that are started before their job, so that it does not wait while the kernel sleeps.
 *
 * Each job that uses a template has a thread restore another clone of it, which stays paused, or
 * several if jobs come faster than clones are made. So the pool follows what is being asked for,
 * and no clone serves two jobs. Levels with no templates make no use of it. Any thread may call
 * these. */
#pragma once

#include "vmm/base/error.h"

#define MAX_READY_SANDBOXES 1024

struct ready_pool;

/* For jobs that have yet to arrive. It holds up to `max`, and when it is full the clone that has
 * waited longest makes way for one of another template. */
int ready_pool_open(struct ready_pool **pool, unsigned max, struct error *error);

/* For jobs that run `slots` at a time. It holds no more clones than there are `jobs_waiting` in the
 * sandbox_spec, so that few go unused. */
int ready_pool_open_for_queue(struct ready_pool **pool, unsigned slots, struct error *error);

/* No job may be using it. Like the next, it takes NULL. */
void ready_pool_close(struct ready_pool **pool);

unsigned ready_pool_count(struct ready_pool *pool);
