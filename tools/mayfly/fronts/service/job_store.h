/* Jobs in the database. */
#pragma once

#include "mayfly/common/sink.h"
#include "mayfly/fronts/service/jobs.h"
#include "mayfly/fronts/service/store.h"
#include "mayfly/fronts/service/usage.h"
#include "mayfly/job/result.h"

enum job_state {
    JOB_PENDING_APPROVAL,
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_DONE,
    JOB_STATES,
};

extern const char *const job_state_names[JOB_STATES];

/* The values of these two are stored. */
enum job_flag {
    JOB_KEEPS = 1,
    JOB_DETACHES = 2,
    JOB_TRANSIENT = 4,
    JOB_RUNS_ONCE = 8, /* it can affect the world, through the network or a lasting sandbox */
    JOB_FIRST_FILE_FLAG = 1 << 16, /* of one for each part: see job_parts.h */
};

enum job_part {
    JOB_PART_STDOUT,
    JOB_PART_STDERR,
    JOB_PART_RESULT,  /* one line of JSON, with no newline */
    JOB_PART_REQUEST, /* erased when the job is done */
    JOB_PARTS,
};

/* In SQL. See job_erase.c. */
#define JOB_IS_NOT_ERASED "finished_ns IS NOT 0"

struct stored_job {
    int64_t number; /* rises, and is never used again */
    struct job_id id;
    char tenant[NAME_CAPACITY];
    char actor[ACTOR_CAPACITY];
    char sandbox[NAME_CAPACITY]; /* or empty */
    enum job_state state;
    int64_t flags;
    int64_t memory_bytes;
    int64_t starts;
    int64_t result_bytes;
    int64_t stored_bytes;     /* the disk that it takes */
    int64_t max_result_bytes; /* the most that it could take once it is done, or 0 if not known */
};

static inline enum durability job_durability(const struct stored_job *job)
{
    return job->flags & JOB_TRANSIENT ? SURVIVES_PROCESS : SURVIVES_HOST;
}

/* Called with no shared lock held. It returns 0 or a negative errno, such as the sink's. */
typedef int part_writer(void *context, enum job_part part, struct sink sink);

struct new_job {
    const struct submission *submission;
    const char *label;  /* or NULL */
    const char *digest; /* of the submission, if it has an idempotency key */
    bool may_be_held;   /* which keeps a copy of it among the approvals */
};

/* For a daemon that starts: fills the ledgers, and removes what the last one left half written. */
int job_store_prepare(struct store *store, struct error *error);

/* Sets the job's number, its `stored_bytes`, and the flags of its files. */
int job_store_add(struct store *store, struct stored_job *job, const struct new_job *details,
                  struct error *error);

/* Returns 1 with the id of the job that has this key, 0 if none has, and -EEXIST if that job has
 * another digest. */
int job_store_find_key(struct store *store, const char *tenant, const char *key, const char *digest,
                       struct job_id *id, struct error *error);

/* -ENOENT if the tenant has no such job. `summary` may be NULL, and gets all but the result. */
int job_store_find(struct store *store, const char *tenant, const char *id, struct stored_job *job,
                   json_t **summary, struct error *error);

struct job_page {
    const char *tenant;
    const char *state, *verdict, *idempotency_key; /* or NULL */
    const char *id;                                /* the service's or the caller's, or NULL */
    int64_t before;                                /* a job's number */
    int64_t limit;
};

/* Appends summaries, newest first, and leaves in `before` where the next page begins, or 0. */
int job_store_list(struct store *store, struct job_page *page, json_t *array, struct error *error);

/* Oldest first. `visit` must not use the store's reader. */
int job_store_each_unfinished(struct store *store,
                              int (*visit)(const struct stored_job *job, void *context),
                              void *context, struct error *error);

/* For any state but JOB_DONE. It does nothing to a job that is done. */
int job_store_set_state(struct store *store, const struct stored_job *job, enum job_state state,
                        struct error *error);

/* Queues a job again whose try never started, and takes that try off its `starts`. */
int job_store_defer(struct store *store, const struct stored_job *job, struct error *error);

struct job_outcome {
    enum verdict verdict;
    struct usage usage;
    part_writer *write_part; /* for stdout, stderr and the result, or a transient job's result */
    void *context;
};

/* Stores the result and adds the usage, at once and only once. */
int job_store_finish(struct store *store, const struct stored_job *job,
                     const struct job_outcome *outcome, struct error *error);

/* Returns how much was read, which is 0 only at the end, and -ENOENT if the job has been erased. */
ssize_t job_store_read(struct store *store, int64_t number, enum job_part part, uint64_t offset,
                       char *to, size_t capacity, struct error *error);

/* A job's request, which is mapped if it is large. Starts as all zeros, and must not be moved. */
struct stored_request {
    struct bytes text;
    struct mapping mapping;
};

int job_store_load_request(struct store *store, const struct stored_job *job,
                           struct stored_request *request, struct error *error);
void stored_request_free(struct stored_request *request);

int job_store_erase(struct store *store, const struct stored_job *job, struct error *error);

/* Erases the transient jobs of an earlier daemon. */
int job_store_erase_transient(struct store *store, struct error *error);

/* Erases some of the jobs that were done by then, and returns how many. */
int job_store_erase_old(struct store *store, int64_t finished_ns, struct error *error);
