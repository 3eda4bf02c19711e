/* --job FILE: a job as JSON, for which the command's other options are the defaults. */
#pragma once

#include "mayfly/job/job_json.h"
#include "mayfly/sandbox/record.h"

/* Starts as all zeros, and must outlive the job that it fills. */
struct job_file {
    char *path; /* NULL unless the option was given */
    struct job defaults;
    struct job_label label;
};

/* The option of a `struct job_file`. */
extern const struct setting job_file_settings[];

bool job_file_is_stdin(const struct job_file *file);

/* These replace the options in `job` with what the file makes of them: a job, or a new sandbox.
 * As in a batch, the file cannot weaken the options' isolation or widen their network. */
int job_file_read_job(struct job_file *file, struct job *job, struct error *error);
int job_file_read_sandbox(struct job_file *file, struct job *job, struct timeouts *timeouts,
                          struct error *error);

void job_file_free(struct job_file *file);
