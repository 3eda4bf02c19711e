/* The steps in a sandbox's life that the service's quotas bear on, for Mayfly's routes and E2B's.
 * They fail through the request. */
#pragma once

#include "mayfly/fronts/service/sandbox_call.h"

/* Creates or forks one, as the call's job says, and fills in its record. */
int sandbox_start(struct sandbox_call *call, const struct timeouts *timeouts,
                  struct record *record);

/* The rest is for a call that has been entered. Pausing returns 0 if it was paused already. */
int sandbox_pause(struct sandbox_call *call);
int sandbox_snapshot(struct sandbox_call *call, const char *name);
int sandbox_remove(struct sandbox_call *call);

/* A whole handler: DELETE removes the context that ends the path, and POST restarts it. */
int sandbox_end_context(struct request *request);

/* Gives what /v1/snapshots says of one, which the caller releases. */
int snapshot_find(struct request *request, const char *name, json_t **found);
int snapshot_delete(struct request *request, const char *name);
