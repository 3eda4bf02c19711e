/* Between a request and the calls of run/lasting.h. These fail through the request. */
#pragma once

#include "mayfly/fronts/service/service.h"
#include "mayfly/sandbox/record.h"
#include "vmm/base/cleanup.h"

struct sandbox_call {
    struct request *request;
    const struct policy *policy;
    struct job_front front;
    struct job defaults;
    struct job job;
    struct record record;
    struct result result;
};

#define AUTO_SANDBOX_CALL(name, request) \
    CLEANUP(sandbox_call_end) struct sandbox_call name = sandbox_call_begin(request)

struct sandbox_call sandbox_call_begin(struct request *request);
void sandbox_call_end(struct sandbox_call *call);

/* Fills `record` and `job` for the sandbox that the request names. */
int sandbox_call_enter(struct sandbox_call *call);

/* The permissions of that user are to apply to files, unless it is NULL. */
int sandbox_call_act_as(struct sandbox_call *call, const char *user);

/* Fills `job` and `timeouts` from a body that describes a new sandbox. */
int sandbox_call_read_setup(struct sandbox_call *call, struct timeouts *timeouts);

/* Turns a failure through `result` into the request's, and returns `status`. */
int sandbox_call_blame(struct sandbox_call *call, int status);

/* Another tenant's sandbox is not found, in the same words as one that never was. */
int sandbox_find(struct request *request, const char *id, struct record *record);
