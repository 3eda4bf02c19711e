/* A stored job as a reply. Its result is read from the database as the client takes it. */
#pragma once

#include "mayfly/fronts/service/feed.h"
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

/* The members of a done job's result but its files and any long stream, which the caller releases.
 * The request has claimed the memory for them, until request_return_memory. */
int job_reply_load_result(struct request *request, const struct stored_job *job, json_t **fields);

struct job_event_style {
    const char *content_type;
    /* With no `output`, it only keeps the stream alive. */
    int (*add_output)(struct feed *feed, const struct process_output *output);
    /* NULL for the result as an event. If it is set, a client that hangs up cancels the job. */
    int (*make_ending)(struct request *request, const struct stored_job *job, struct blob *ending);
};

extern const struct job_event_style server_sent_events;

/* All output from the start, and then the result. */
int job_reply_events(struct request *request, const char *id, const struct job_event_style *style);
