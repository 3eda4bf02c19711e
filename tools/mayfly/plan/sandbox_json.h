/* A new lasting sandbox as JSON: the settings of a job, and the sandbox's timeouts. */
#pragma once

#include <jansson.h>

#include "mayfly/plan/timeouts.h"

/* Moves the keys that are timeouts out of `object`. */
int timeouts_take_json(struct timeouts *timeouts, json_t *object, struct error *error);

/* The same for "labels". */
int labels_take_json(struct texts *labels, json_t *object, struct error *error);

/* Both, and then fills an empty `job` with `defaults` and the other keys, which it takes too. The
 * job must be freed, even if this fails. `room` is as for job_from_text. */
int sandbox_from_json(struct job *job, struct timeouts *timeouts, json_t *object,
                      const struct job *defaults, const struct blob_room *room,
                      struct error *error);
