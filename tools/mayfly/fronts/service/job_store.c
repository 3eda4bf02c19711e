#include "mayfly/fronts/service/job_store.h"

#include <string.h>

#include "mayfly/fronts/service/log.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Parts are cut up, so that a slow reader of a large one holds neither memory nor the database. */
#define PIECE_BYTES (64 << 10)

#define SELECT_JOB                                                                   \
    "SELECT number, id, tenant, actor, sandbox, state, flags, memory_bytes, starts," \
    " result_bytes, label, verdict, created_ns, started_ns, finished_ns FROM jobs "

const char *const job_state_names[] = {"pending_approval", "queued", "running", "done"};

static struct stored_job job_of(const struct rows *rows)
{
    struct stored_job job = {
        .number = rows_integer(rows, 0),
        .flags = rows_integer(rows, 6),
        .memory_bytes = rows_integer(rows, 7),
        .starts = rows_integer(rows, 8),
        .result_bytes = rows_integer(rows, 9),
    };
    snprintf(job.id.text, sizeof job.id.text, "%s", rows_text(rows, 1));
    snprintf(job.tenant, sizeof job.tenant, "%s", rows_text(rows, 2));
    snprintf(job.actor, sizeof job.actor, "%s", rows_text(rows, 3));
    snprintf(job.sandbox, sizeof job.sandbox, "%s", rows_text(rows, 4) ?: "");
    while (job.state < JOB_DONE && strcmp(job_state_names[job.state], rows_text(rows, 5)) != 0)
        job.state++;
    return job;
}

static json_t *time_at(const struct rows *rows, int column)
{
    return rows_integer(rows, column) ? json_time(rows_integer(rows, column)) : json_null();
}

static json_t *summary_of(const struct rows *rows)
{
    return json_pack("{ss ss ss ss ss? ss* so so so}", "job_id", rows_text(rows, 1), "state",
                     rows_text(rows, 5), "id", rows_text(rows, 10) ?: rows_text(rows, 1), "tenant",
                     rows_text(rows, 2), "verdict", rows_text(rows, 11), "sandbox",
                     rows_text(rows, 4), "created", time_at(rows, 12), "started", time_at(rows, 13),
                     "finished", time_at(rows, 14));
}

static enum durability durability_of(const struct stored_job *job)
{
    return job->flags & JOB_TRANSIENT ? SURVIVES_PROCESS : SURVIVES_HOST;
}

/* Rows move between a table's pages, and leave copies that secure_delete never wipes. A page of
 * padding pushes the data into overflow pages, which stay where they are. */
static int write_part(struct store *store, int64_t number, enum job_part part, const char *data,
                      size_t size, struct error *error)
{
    for (size_t start = 0; start < size; start += PIECE_BYTES)
        TRY(database_run(&store->writer, error,
                         "INSERT INTO pieces VALUES (?, ?, ?, zeroblob(" PAGE_BYTES "), ?)", "iiib",
                         number, (int64_t)part, (int64_t)start, data + start,
                         MIN(size - start, (size_t)PIECE_BYTES)));
    return 0;
}

static int insert_row(struct store *store, struct stored_job *job, const struct new_job *details,
                      struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &store->writer, error,
        "INSERT INTO jobs (id, tenant, actor, label, state, sandbox, flags, memory_bytes,"
        " idempotency_key, digest, stored_bytes, created_ns)"
        " VALUES (?, ?, ?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, ?) RETURNING number",
        "ttttttiittii", job->id.text, job->tenant, job->actor, details->label,
        job_state_names[job->state], job->sandbox, job->flags, job->memory_bytes,
        details->submission->idempotency_key, details->digest, (int64_t)details->submission->size,
        realtime_ns());
    TRY(rows_next(&rows));
    job->number = rows_integer(&rows, 0);
    return rows_next(&rows);
}

int job_store_add(struct store *store, struct stored_job *job, const struct new_job *details,
                  struct error *error)
{
    const struct submission *submission = details->submission;
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, durability_of(job), error));
    TRY(insert_row(store, job, details, error));
    TRY(write_part(store, job->number, JOB_PART_REQUEST, submission->text, submission->size,
                   error));
    return transaction_commit(&transaction, error);
}

int job_store_find_key(struct store *store, const char *tenant, const char *key, const char *digest,
                       struct job_id *id, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows =
        database_query(&store->reader, error,
                       "SELECT id, digest = ? FROM jobs WHERE tenant = ? AND idempotency_key = ?",
                       "ttt", digest, tenant, key);
    int found = rows_next(&rows);
    if (found <= 0)
        return found;
    snprintf(id->text, sizeof id->text, "%s", rows_text(&rows, 0));
    return rows_integer(&rows, 1) ? 1 : -EEXIST;
}

int job_store_find(struct store *store, const char *tenant, const char *id, struct stored_job *job,
                   json_t **summary, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(&store->reader, error,
                                      SELECT_JOB "WHERE id = ? AND tenant = ?", "tt", id, tenant);
    int found = rows_next(&rows);
    if (found <= 0)
        return found ?: -ENOENT;
    *job = job_of(&rows);
    return summary && !(*summary = summary_of(&rows)) ? -ENOMEM : 0;
}

int job_store_list(struct store *store, struct job_page *page, json_t *array, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows =
        database_query(&store->reader, error,
                       SELECT_JOB "WHERE tenant = ? AND number < ? AND state = coalesce(?, state)"
                                  " AND NOT flags & ? ORDER BY number DESC",
                       "titi", page->tenant, page->before, page->state, (int64_t)JOB_TRANSIENT);
    int more;
    for (int64_t left = page->limit; (more = rows_next(&rows)) > 0 && left > 0; left--) {
        TRY(json_array_append_new(array, summary_of(&rows)));
        page->before = rows_integer(&rows, 0);
    }
    if (more == 0)
        page->before = 0;
    return MIN(more, 0);
}

int job_store_each_unfinished(struct store *store,
                              int (*visit)(const struct stored_job *job, void *context),
                              void *context, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(&store->reader, error,
                                      SELECT_JOB "WHERE finished_ns IS NULL ORDER BY number", "");
    int more;
    while ((more = rows_next(&rows)) > 0) {
        struct stored_job job = job_of(&rows);
        TRY(visit(&job, context));
    }
    return more;
}

int job_store_set_state(struct store *store, const struct stored_job *job, enum job_state state,
                        struct error *error)
{
    /* Losing any other change only repeats work that is safe to repeat. */
    bool matters = job->flags & JOB_RUNS_ONCE;
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, matters ? SURVIVES_HOST : SURVIVES_PROCESS,
                          error));
    TRY(database_run(&store->writer, error,
                     "UPDATE jobs SET state = ?1, starts = starts + (?1 = 'running'),"
                     " started_ns = iif(?1 = 'running', ?2, NULL), flags = flags | ?3"
                     " WHERE number = ?4 AND finished_ns IS NULL",
                     "tiii", job_state_names[state], realtime_ns(), job->flags, job->number));
    return transaction_commit(&transaction, error);
}

static int finish(struct store *store, const struct stored_job *job,
                  const struct job_outcome *outcome, const struct bytes parts[3],
                  struct error *error)
{
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, durability_of(job), error));
    int changed = database_run(&store->writer, error,
                               "UPDATE jobs SET state = 'done', verdict = ?, finished_ns = ?,"
                               " stored_bytes = ?, result_bytes = ?"
                               " WHERE number = ? AND finished_ns IS NULL",
                               "tiiii", verdict_name(outcome->verdict), realtime_ns(),
                               (int64_t)(parts[0].size + parts[1].size + parts[2].size),
                               (int64_t)parts[2].size, job->number);
    if (changed <= 0)
        return changed;
    TRY(database_run(&store->writer, error, "DELETE FROM pieces WHERE job = ?", "i", job->number));
    for (enum job_part part = 0; part < JOB_PART_REQUEST; part++)
        TRY(write_part(store, job->number, part, parts[part].data, parts[part].size, error));
    TRY(usage_add(store, job->tenant, &outcome->usage, error));
    return transaction_commit(&transaction, error);
}

int job_store_finish(struct store *store, const struct stored_job *job,
                     const struct job_outcome *outcome, struct error *error)
{
    struct bytes parts[3] = {0};
    int status = 0;
    for (enum job_part part = job->flags & JOB_TRANSIENT ? JOB_PART_RESULT : 0;
         part < JOB_PART_REQUEST && status == 0; part++)
        status = outcome->write_part(outcome->context, part, sink_to_bytes(&parts[part]));
    status = status < 0 ? fail(error, -status, "cannot write the result: %s", strerror(-status))
                        : finish(store, job, outcome, parts, error);
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
        bytes_free(&parts[i]);
    return status;
}

ssize_t job_store_read(struct store *store, int64_t number, enum job_part part, uint64_t offset,
                       char *to, size_t capacity, struct error *error)
{
    size_t within = offset % PIECE_BYTES, size;
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &store->reader, error,
        "SELECT data FROM jobs LEFT JOIN pieces ON job = number AND part = ? AND start = ?"
        " WHERE number = ?",
        "iii", (int64_t)part, (int64_t)(offset - within), number);
    int found = rows_next(&rows);
    if (found <= 0)
        return found ?: fail(error, ENOENT, "the job has been erased");
    const char *data = rows_blob(&rows, 0, &size);
    if (size <= within)
        return 0;
    size = MIN(capacity, size - within);
    memcpy(to, data + within, size);
    return (ssize_t)size;
}

int job_store_read_all(struct store *store, int64_t number, enum job_part part, struct bytes *to,
                       struct error *error)
{
    char piece[PIECE_BYTES];
    for (uint64_t offset = 0;; offset += PIECE_BYTES) {
        ssize_t size = job_store_read(store, number, part, offset, piece, sizeof piece, error);
        TRY(size);
        if (bytes_append(to, piece, (size_t)size) < 0)
            return fail(error, ENOMEM, "there is no memory to read the job");
        if (size < PIECE_BYTES)
            return 0;
    }
}

static int erase(struct store *store, enum durability durability, const char *sql, int64_t value,
                 struct error *error)
{
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, durability, error));
    int count = database_run(&store->writer, error, sql, "i", value);
    TRY(count);
    TRY(transaction_commit(&transaction, error));
    if (count > 0)
        store->needs_scrub = true;
    return count;
}

int job_store_erase(struct store *store, const struct stored_job *job, struct error *error)
{
    return erase(store, durability_of(job), "DELETE FROM jobs WHERE number = ?", job->number,
                 error);
}

int job_store_erase_transient(struct store *store, struct error *error)
{
    return erase(store, SURVIVES_HOST, "DELETE FROM jobs WHERE flags & ?", JOB_TRANSIENT, error);
}

int job_store_erase_old(struct store *store, int64_t finished_ns, struct error *error)
{
    /* Wiping writes as much as it erases, so a batch ends at 4 MiB: the disk may be nearly full. */
    return erase(store, SURVIVES_PROCESS,
                 "DELETE FROM jobs WHERE number IN (SELECT number FROM"
                 " (SELECT number, sum(stored_bytes) OVER (ORDER BY number) - stored_bytes AS ahead"
                 "  FROM (SELECT number, stored_bytes FROM jobs WHERE finished_ns <= ? LIMIT 100))"
                 " WHERE ahead < 4 << 20)",
                 finished_ns, error);
}

int64_t job_store_size(struct store *store, const char *tenant, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(&store->reader, error,
                                      "SELECT bytes FROM storage WHERE tenant = ?", "t", tenant);
    int found = rows_next(&rows);
    return found <= 0 ? found : rows_integer(&rows, 0);
}
