/* SandboxFusion's request and reply, to and from Mayfly's job and result. */
#pragma once

#include <jansson.h>

#include "vmm/base/error.h"

/* Appends to the array `mistakes` an entry for each field that is missing or of the wrong type, in
 * the shape of that service's 422. */
int fusion_check(json_t *request, json_t *mistakes);

/* The same for a body that is no JSON object. */
int fusion_note_unreadable(const struct error *why, json_t *mistakes);

/* These take a request that has no mistakes, and return NULL if memory runs out. */
json_t *fusion_make_job(json_t *request);
json_t *fusion_make_reply(const json_t *fetch_files, const json_t *result);

/* The reply for a job that was never run. */
json_t *fusion_make_refusal(const struct error *why);
