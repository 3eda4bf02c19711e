/* Erasing jobs. No transaction erases much, since wiping a page writes it to the log first. So a
 * large job is marked, which hides it, then loses its parts, and last its row. The mark is an end
 * at time 0, so whatever a crash interrupts is the next thing to expire. */
#include "mayfly/fronts/service/job_parts.h"
#include "vmm/base/units.h"

#define MAX_BATCH_JOBS 32
#define MAX_BATCH_BYTES ((int64_t)(256 * KIB))

#define SELECT_DOOMED "SELECT number, id, flags, stored_bytes, state != 'done', tenant FROM jobs "

/* It has only what SELECT_DOOMED gives of each job. */
struct erasure {
    struct stored_job jobs[MAX_BATCH_JOBS];
    int count;
    enum durability durability;
};

static bool is_large(const struct stored_job *job)
{
    return job->flags & JOB_HAS_FILES || job->stored_bytes > MAX_BATCH_BYTES;
}

static int choose(struct store *store, struct erasure *erasure, const char *sql, int64_t value,
                  struct error *error)
{
    CLEANUP(rows_close) struct rows rows = database_query(&store->reader, error, sql, "i", value);
    int more = 0;
    for (int64_t bytes = 0; erasure->count < MAX_BATCH_JOBS && bytes < MAX_BATCH_BYTES &&
                            (more = rows_next(&rows)) > 0;) {
        struct stored_job *job = &erasure->jobs[erasure->count++];
        *job = (struct stored_job){.number = rows_integer(&rows, 0),
                                   .flags = rows_integer(&rows, 2),
                                   .stored_bytes = rows_integer(&rows, 3),
                                   .state = rows_integer(&rows, 4) ? JOB_QUEUED : JOB_DONE};
        snprintf(job->id.text, sizeof job->id.text, "%s", rows_text(&rows, 1));
        snprintf(job->tenant, sizeof job->tenant, "%s", rows_text(&rows, 5));
        bytes += job->stored_bytes;
    }
    return MIN(more, 0);
}

static int mark(struct store *store, const struct stored_job *job, struct error *error)
{
    IN_TURN(&store->ledgers, job->tenant, TURN_WRITE);
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, job_durability(job), error));
    TRY(database_run(&store->writer, error,
                     "UPDATE jobs SET finished_ns = 0, idempotency_key = NULL WHERE number = ?",
                     "i", job->number));
    return transaction_commit(&transaction, error);
}

static int remove_parts(struct store *store, const struct stored_job *job, struct error *error)
{
    TRY(WITH_ROOM(store, mark(store, job, error)));
    TRY(part_files_remove(store, job->id.text, job->flags, SURVIVES_HOST, error));
    return part_pieces_erase(store, job->number, 0, error);
}

static int remove_rows(struct store *store, const struct erasure *erasure, struct error *error)
{
    int removed[MAX_BATCH_JOBS] = {0}; /* another thread may have been first */
    IN_TURN(&store->ledgers, erasure->jobs[0].tenant, TURN_WRITE);
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, erasure->durability, error));
    for (int i = 0; i < erasure->count; i++)
        TRY(removed[i] = database_run(&store->writer, error, "DELETE FROM jobs WHERE number = ?",
                                      "i", erasure->jobs[i].number));
    TRY(transaction_commit(&transaction, error));
    store->needs_scrub = true;
    for (int i = 0; i < erasure->count; i++) {
        const struct stored_job *job = &erasure->jobs[i];
        int64_t change = removed[i] ? -job->stored_bytes : 0;
        ledger_add(&store->ledgers, job->tenant, change, job->state == JOB_DONE ? 0 : change);
    }
    return 0;
}

static int erase(struct store *store, enum durability durability, const char *sql, int64_t value,
                 struct error *error)
{
    struct erasure erasure = {.durability = durability};
    TRY(choose(store, &erasure, sql, value, error));
    for (int i = 0; i < erasure.count; i++)
        if (is_large(&erasure.jobs[i]))
            TRY(remove_parts(store, &erasure.jobs[i], error));
    if (erasure.count > 0)
        TRY(WITH_ROOM(store, remove_rows(store, &erasure, error)));
    return erasure.count;
}

int job_store_erase(struct store *store, const struct stored_job *job, struct error *error)
{
    return erase(store, job_durability(job), SELECT_DOOMED "WHERE number = ?", job->number, error);
}

int job_store_erase_transient(struct store *store, struct error *error)
{
    int count;
    do /* 4 is JOB_TRANSIENT, spelled as its index has it */
        count = erase(store, SURVIVES_PROCESS, SELECT_DOOMED "WHERE flags & 4 LIMIT ?",
                      MAX_BATCH_JOBS, error);
    while (count > 0);
    return count;
}

int job_store_erase_old(struct store *store, int64_t finished_ns, struct error *error)
{
    return erase(store, SURVIVES_PROCESS, SELECT_DOOMED "WHERE finished_ns <= max(?, 0)",
                 finished_ns, error);
}
