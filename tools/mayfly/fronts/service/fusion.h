/* SandboxFusion's request and reply, to and from Mayfly's job and result. */
#pragma once

#include <jansson.h>

#include "mayfly/job/result.h"

/* Appends to the array `mistakes` an entry for each field that is missing or of the wrong type, in
 * the shape of that service's 422. */
int fusion_check(json_t *request, json_t *mistakes);

/* The same for a body that is no JSON object. */
int fusion_note_unreadable(const struct error *why, json_t *mistakes);

/* Takes a request that has no mistakes, and returns NULL if memory runs out. The job's "meta" holds
 * what the reply needs of the request. */
json_t *fusion_make_job(json_t *request);

int fusion_write_reply(const struct result *result, const struct blob *meta, struct sink sink);

/* The reply for a job that was never run. */
json_t *fusion_make_refusal(const struct error *why);
