/* A job as JSON: one line of a batch, or the body of a request. It can name nothing on the host
 * but a folder beneath --cases-root. */
#pragma once

#include "mayfly/job/id_finder.h"
#include "mayfly/job/job.h"

/* A batch and the service read no more of one job. */
#define MAX_JOB_JSON_BYTES (64 << 20)

/* What the caller sent to recognise the result by. Either may be missing. */
struct job_label {
    char *id;
    struct blob meta; /* JSON text on one line, for result_write */
};

/* Fills an empty `job` with `defaults`, then with one JSON object in UTF-8. The job cannot go below
 * the isolation of `defaults`. Whether or not this fails, `label` has as much as could be read, and
 * both must be freed. Safe from several threads. */
int job_from_json(struct job *job, struct job_label *label, const char *text, size_t size,
                  const struct job *defaults, struct error *error);

/* The same. With a `room`, large code, input, files, cases and `meta` are set aside there. */
int job_from_text(struct job *job, struct job_label *label, const struct bytes *text,
                  const struct job *defaults, const struct blob_room *room, struct error *error);

/* As that, with no check that the keys add up to something to run. */
int job_keys_from_text(struct job *job, struct job_label *label, const struct bytes *text,
                       const struct job *defaults, const struct blob_room *room,
                       struct error *error);

/* For a job that is refused for its size. */
void job_label_take_id(struct job_label *label, const struct id_finder *finder);

void job_label_free(struct job_label *label);
