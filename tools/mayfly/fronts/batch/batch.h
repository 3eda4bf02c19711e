/* A batch: one thread reads jobs into the scheduler, a thread for each job runs it and writes its
 * result, and the caller's thread watches for signals and shows progress. */
#pragma once

#include "mayfly/fronts/batch/record.h"
#include "mayfly/fronts/batch/resume.h"
#include "mayfly/fronts/batch/scheduler.h"
#include "mayfly/fronts/batch/tally.h"
#include "mayfly/isolation/ready.h"
#include "mayfly/job/job_json.h"
#include "mayfly/policy/approval.h"
#include "mayfly/policy/policy.h"
#include "mayfly/run/host_watch.h"

#define EXIT_CODE_INCOMPLETE 1

/* What the user asked for. */
struct batch_options {
    struct job defaults;
    struct policy policy;
    char *output_path; /* or NULL */
    char *runner;      /* or NULL; see runner.h */
    uint64_t slots;    /* or 0 */
    int64_t host_timeout_ns;
    bool resume;
    bool rerun[VERDICT_COUNT];
    bool overwrite;
    bool bare_messages; /* for programs that send one job: no message begins with its line */
};

struct batch {
    /* The caller sets these over BATCH_EMPTY, and opens the input. */
    const struct batch_options *options;
    const struct places *places;
    struct blob_room room; /* for the output and files of the jobs that are running */
    bool emulated;
    struct input input;

    struct output output;
    pthread_mutex_t output_lock;
    int output_failure; /* a negative errno, after which nothing more is written */
    struct input_record record;
    struct fingerprint expected; /* of an input that is a file */
    struct error input_failure;  /* why it was not read to its end, or empty */
    struct finished finished;
    uint64_t repeats; /* of jobs with a network, whose results were removed */
    bool may_repeat;  /* such a job has no result, but may have started before */
    struct scheduler scheduler;
    struct ready_pool *ready;
    struct tally tally;
    struct approval_owner held_jobs;
    struct host_watch host;
    _Atomic uint64_t jobs_under_way; /* in job_run */
    atomic_bool awaits_host;
    atomic_bool host_is_broken;
};

#define BATCH_EMPTY \
    .input.fd = -1, .output.fd = -1, .record.fd = -1, .output_lock = PTHREAD_MUTEX_INITIALIZER

/* Opens the output, and resumes it if asked. If the batch is refused, no result has been lost. */
int batch_prepare(struct batch *batch, struct error *error);

/* Runs it to its end, or until `signal_fd` is readable, and returns the exit code. */
int batch_run(struct batch *batch, int signal_fd);

void batch_close(struct batch *batch);

/* Builds the built-in images that the jobs need, for a batch that will run where that cannot be
 * done. Of a stream, only the batch's defaults are known. */
int batch_build_images(const struct batch *batch, struct error *error);

/* For the files of this folder. */

/* The reading thread. */
void *batch_read(void *batch);

/* A job's thread. */
void batch_work(struct batch_task *task, void *batch);

/* For a job that has just failed. Returns 0 if the host is well, and 1 if it was not and now is
 * again. Fails if the batch has been stopped, as it is once the host has taken too long. */
int batch_await_host(struct batch *batch, const struct failures *failures,
                     const struct job_front *front);

/* Writes and counts one result, or stops the batch. */
void batch_deliver(struct batch *batch, const struct queued_job *job, const struct job_label *label,
                   struct result *result);
