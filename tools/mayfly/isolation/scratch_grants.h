/* The owner's side of a monitor's --cow-grants: a thread that turns each request into a claim. */
#pragma once

#include <stdint.h>

#include "mayfly/common/places.h"

/* Returns the monitor's end of the socket. The thread and its claim last until that is closed.
 * `spent_bytes` is what the machine holds on the disk from its start. */
int scratch_grants_start(const struct places *places, const char *tenant, uint64_t spent_bytes,
                         struct error *error);
