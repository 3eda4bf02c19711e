/* When a new lasting sandbox will end by itself. */
#pragma once

#include "mayfly/plan/plan.h"
#include "mayfly/sandbox/record.h"

#define USUAL_LIFETIME_NS (NS_PER_SECOND * 24 * 3600)

/* The settings of a `struct timeouts`. */
extern const struct setting timeouts_settings[];

/* What a new sandbox gets: the timeouts asked for, else its parent's, else the defaults,
 * within the plan's ceiling. */
struct timeouts timeouts_for(const struct plan *plan, const struct timeouts *asked);
