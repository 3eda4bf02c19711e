/* A stored job as a reply. Its result is read from the database as the client takes it. */
#pragma once

#include "mayfly/fronts/service/job_store.h"

/* As job_store_find for the request's tenant, failing through the request. */
int job_reply_find(struct request *request, const char *id, struct stored_job *job,
                   json_t **summary);

/* The job's summary, with its "result" if it is done. */
int job_reply_status(struct request *request, unsigned status, const char *id);

/* The result alone, of a job that is done. */
int job_reply_result(struct request *request, const struct stored_job *job);

/* The same, and erases the job once its result has been read, or its reader has gone. */
int job_reply_result_once(struct request *request, const struct stored_job *job);

/* Server-sent events: all output from the start, and then the result. */
int job_reply_events(struct request *request, const char *id);
