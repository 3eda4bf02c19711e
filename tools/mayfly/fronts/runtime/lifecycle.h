/* The steps that `run` shares with `start` and `delete`. */
#pragma once

#include "mayfly/fronts/runtime/state.h"

int lifecycle_start(struct container_state *state, const struct runtime *runtime,
                    struct error *error);

/* Kills what is left of the container, and removes it. */
int lifecycle_delete(struct container_state *state, const struct runtime *runtime,
                     struct error *error);
