/* Jobs as handlers see them: submit one, wait for it, read its result. These fail through the
 * request, and see only the jobs of its caller's tenant. */
#pragma once

#include "mayfly/audit/audit.h"
#include "mayfly/fronts/service/request.h"

struct job_id {
    char text[AUDIT_ID_DIGITS + 1];
};

struct submission {
    const char *text; /* the job as JSON */
    size_t size;
    const char *sandbox; /* a lasting sandbox to run in, or NULL; such a job never runs twice */
    bool keep;           /* these two are as in struct job */
    bool detach;
    const char *idempotency_key; /* or NULL */
    /* Nobody can come back for its result: it is not listed, ends with the daemon, and waits
     * where a quota would refuse it. The caller must follow with jobs_forget. */
    bool transient;
};

/* Once this returns 0, a job that is not transient is on disk. It may free the request's body. */
int jobs_submit(struct request *request, const struct submission *submission, struct job_id *id);

/* Waits until the job is done, and appends its result as a line of JSON. If the client goes away
 * first this fails, and the job carries on. */
int jobs_await(struct request *request, const char *id, struct bytes *result);

/* Cancels a job that is not done, and erases it. */
void jobs_forget(struct request *request, const char *id);

/* All of POST /v1/jobs: honours Idempotency-Key, and replies with 202, or with the result if
 * `wait` is set. */
int jobs_submit_and_reply(struct request *request, struct submission submission, bool wait);
