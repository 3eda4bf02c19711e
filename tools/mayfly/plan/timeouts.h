/* When a new lasting sandbox will end by itself. */
#pragma once

#include "mayfly/plan/plan.h"
#include "mayfly/sandbox/record.h"

/* The settings of a `struct terms`. */
extern const struct setting terms_settings[];

/* What a new sandbox gets: the terms asked for, else its parent's, else the defaults. */
struct terms timeouts_for(const struct plan *plan, const struct terms *asked);
