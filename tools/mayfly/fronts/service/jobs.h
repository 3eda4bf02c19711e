/* Jobs as handlers see them: submit one, wait for it, read its result. These fail through the
 * request, and see only the jobs of its caller's tenant. */
#pragma once

#include "mayfly/audit/audit.h"
#include "mayfly/fronts/service/request.h"

struct job_id {
    char text[AUDIT_ID_DIGITS + 1];
};

struct submission {
    const struct bytes *text; /* the request's body, which is the job as JSON */
    const char *sandbox; /* a lasting sandbox to run in, or NULL; such a job never runs twice */
    bool keep;           /* these two are as in struct job */
    bool detach;
    const char *idempotency_key; /* or NULL */
    /* Nobody can come back for its result, which has the form of /run_code's reply: it is not
     * listed, ends with the daemon, and waits where a quota would refuse it. The caller must follow
     * with jobs_reply_and_forget. */
    bool transient;
};

/* Once this returns 0, a job that is not transient is on disk. It may free the request's body. */
int jobs_submit(struct request *request, const struct submission *submission, struct job_id *id);

/* Waits for a transient job, and replies with its result. However that ends, the job is cancelled
 * if it is not done, and erased. */
int jobs_reply_and_forget(struct request *request, const char *id);

/* Waits for a job, and goes on as job_reply_load_result. A client that hangs up cancels the job. */
int jobs_await_result(struct request *request, const char *id, json_t **fields);

/* All of POST /v1/jobs: honours Idempotency-Key, and replies with 202, or with the result if
 * `wait` is set. */
int jobs_submit_and_reply(struct request *request, struct submission submission, bool wait);
