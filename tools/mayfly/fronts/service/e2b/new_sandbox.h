/* Turns the body of E2B's request for a new sandbox into Mayfly's settings. What Mayfly does not
 * offer is refused by name, unknown keys too, since any of them might restrict the sandbox. */
#pragma once

#include "mayfly/fronts/service/e2b/common.h"

/* Fills the call's job, and `timeouts`. */
int e2b_read_new_sandbox(struct sandbox_call *call, json_t *body, struct timeouts *timeouts);

/* Reads "timeout". With none, it gives E2B's default within the policy. */
int e2b_read_timeout(struct sandbox_call *call, const json_t *body, int64_t *ns);

/* Refuses each member of `object` that has a value, and is not among the `known`, which end with
 * NULL. `prefix` comes before its name. */
int e2b_refuse_others(struct request *request, json_t *object, const char *prefix,
                      const char *const *known);

/* Those of a sandbox that lives for so long, however idle it is. */
struct timeouts e2b_timeouts(int64_t lifetime_ns, bool pauses_at_end);
