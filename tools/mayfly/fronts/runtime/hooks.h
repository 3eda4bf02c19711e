/* The specification's hooks that run on the host. */
#pragma once

#include "mayfly/fronts/runtime/state.h"

/* Runs those of one kind, such as "prestart", in order, and stops at the first that fails. */
int hooks_run(const struct container_state *state, const char *kind, struct error *error);

/* For "poststart" and "poststop": all of them run, and a failure is only logged. */
void hooks_notify(const struct container_state *state, const char *kind,
                  const struct runtime *runtime);
