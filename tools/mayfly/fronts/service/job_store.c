#include "mayfly/fronts/service/job_store.h"

#include <string.h>

#include "mayfly/fronts/service/job_parts.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/sparse.h"
#include "vmm/base/io.h"

#define ROW_BYTES 768 /* with its entries in the indexes */
#define ROWS_AT_ONCE 50

#define SELECT_JOB                                                                      \
    "SELECT number, id, tenant, actor, sandbox, state, flags, memory_bytes, starts,"    \
    " result_bytes, label, verdict, created_ns, started_ns, finished_ns, stored_bytes," \
    " max_result_bytes FROM jobs "

const char *const job_state_names[] = {"pending_approval", "queued", "running", "done"};

static struct stored_job job_of(const struct rows *rows)
{
    struct stored_job job = {
        .number = rows_integer(rows, 0),
        .flags = rows_integer(rows, 6),
        .memory_bytes = rows_integer(rows, 7),
        .starts = rows_integer(rows, 8),
        .result_bytes = rows_integer(rows, 9),
        .stored_bytes = rows_integer(rows, 15),
        .max_result_bytes = rows_integer(rows, 16),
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
    return json_time_or_null(rows_integer(rows, column));
}

static json_t *summary_of(const struct rows *rows)
{
    return json_pack("{ss ss ss ss ss? ss* so so so ss}", "job_id", rows_text(rows, 1), "state",
                     rows_text(rows, 5), "id", rows_text(rows, 10) ?: rows_text(rows, 1), "tenant",
                     rows_text(rows, 2), "verdict", rows_text(rows, 11), "sandbox",
                     rows_text(rows, 4), "created", time_at(rows, 12), "started", time_at(rows, 13),
                     "finished", time_at(rows, 14), "submitter", rows_text(rows, 3));
}

static int insert_row(struct store *store, struct stored_job *job, const struct new_job *details,
                      struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &store->writer, error,
        "INSERT INTO jobs (id, tenant, actor, label, state, sandbox, flags, memory_bytes,"
        " idempotency_key, digest, stored_bytes, max_result_bytes, created_ns)"
        " VALUES (?, ?, ?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, ?, ?) RETURNING number",
        "ttttttiittiii", job->id.text, job->tenant, job->actor, details->label,
        job_state_names[job->state], job->sandbox, job->flags, job->memory_bytes,
        details->submission->idempotency_key, details->digest, job->stored_bytes,
        job->max_result_bytes, realtime_ns());
    TRY(rows_next(&rows));
    job->number = rows_integer(&rows, 0);
    return rows_next(&rows);
}

static int insert(struct store *store, struct stored_job *job, const struct new_job *details,
                  const struct part_drafts *drafts, struct error *error)
{
    IN_TURN(&store->ledgers, job->tenant, TURN_WRITE);
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, job_durability(job), error));
    if (store->log_is_in_memory)
        return fail(error, EIO, "the service's disk is full");
    TRY(insert_row(store, job, details, error));
    TRY(part_drafts_insert(drafts, job->number, error));
    return transaction_commit(&transaction, error);
}

static int write_request(void *context, enum job_part part, struct sink sink)
{
    (void)part;
    const struct submission *submission = context;
    return sink_write_bytes(sink, submission->text);
}

int job_store_add(struct store *store, struct stored_job *job, const struct new_job *details,
                  struct error *error)
{
    struct submission submission = *details->submission;
    CLEANUP(part_drafts_close) struct part_drafts drafts = {.store = store, .job = job};
    TRY(part_draft(&drafts, JOB_PART_REQUEST, write_request, &submission, error));
    job->flags |= drafts.file_flags;
    job->stored_bytes = ROW_BYTES + drafts.stored_bytes +
                        (details->may_be_held ? drafts.stored_bytes + PAGE_BYTES : 0);
    int status = WITH_ROOM(store, insert(store, job, details, &drafts, error));
    store->is_failing = status < 0;
    TRY(status);
    drafts.are_kept = true;
    ledger_add(&store->ledgers, job->tenant, job->stored_bytes, job->stored_bytes);
    return 0;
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
    struct rows rows = database_query(
        &store->reader, error, SELECT_JOB "WHERE id = ? AND tenant = ? AND " JOB_IS_NOT_ERASED,
        "tt", id, tenant);
    int found = rows_next(&rows);
    if (found <= 0)
        return found ?: -ENOENT;
    *job = job_of(&rows);
    return summary && !(*summary = summary_of(&rows)) ? -ENOMEM : 0;
}

#define LIST_JOBS(condition)                                                              \
    SELECT_JOB                                                                            \
    "WHERE tenant = ?1 AND number < ?2 AND " condition                                    \
    " AND (?5 IS NULL OR verdict = ?5) AND (?6 IS NULL OR ?6 IN (id, label))"             \
    " AND (?7 IS NULL OR idempotency_key = ?7) AND NOT flags & ?4 AND " JOB_IS_NOT_ERASED \
    " ORDER BY number DESC"

static int list_some(struct store *store, struct job_page *page, int64_t count, json_t *array,
                     struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &store->lister, error, page->state ? LIST_JOBS("state = ?3") : LIST_JOBS("?3 IS NULL"),
        "titittt", page->tenant, page->before, page->state, (int64_t)JOB_TRANSIENT, page->verdict,
        page->id, page->idempotency_key);
    int more;
    for (; (more = rows_next(&rows)) > 0 && count > 0; count--) {
        TRY(json_array_append_new(array, summary_of(&rows)));
        page->before = rows_integer(&rows, 0);
    }
    if (more == 0)
        page->before = 0;
    return MIN(more, 0);
}

int job_store_list(struct store *store, struct job_page *page, json_t *array, struct error *error)
{
    for (int64_t left = page->limit; left > 0 && page->before > 0; left -= ROWS_AT_ONCE) {
        IN_TURN(&store->ledgers, page->tenant, TURN_LIST);
        TRY(list_some(store, page, MIN(left, ROWS_AT_ONCE), array, error));
    }
    return 0;
}

int job_store_each_unfinished(struct store *store,
                              int (*visit)(const struct stored_job *job, void *context),
                              void *context, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &store->reader, error,
        SELECT_JOB "INDEXED BY jobs_by_end WHERE finished_ns IS NULL ORDER BY number", "");
    int more;
    while ((more = rows_next(&rows)) > 0) {
        struct stored_job job = job_of(&rows);
        TRY(visit(&job, context));
    }
    return more;
}

static int load_ledgers(struct store *store, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &store->reader, error,
        "SELECT tenant, bytes, 0 FROM storage UNION ALL SELECT tenant, 0, stored_bytes FROM jobs"
        " WHERE (finished_ns IS NULL OR finished_ns = 0) AND state != 'done'",
        "");
    int more;
    while ((more = rows_next(&rows)) > 0)
        ledger_add(&store->ledgers, rows_text(&rows, 0), rows_integer(&rows, 1),
                   rows_integer(&rows, 2));
    return more;
}

static int remove_early_result(const struct stored_job *job, void *store)
{
    part_files_remove(store, job->id.text, JOB_HAS_FILES & ~JOB_PART_IS_FILE(JOB_PART_REQUEST),
                      SURVIVES_HOST, &(struct error){0});
    return 0;
}

int job_store_prepare(struct store *store, struct error *error)
{
    TRY(part_files_sweep_requests(store, error));
    TRY(job_store_each_unfinished(store, remove_early_result, store, error));
    return load_ledgers(store, error);
}

static int set_state(struct store *store, const struct stored_job *job, enum job_state state,
                     int64_t more_starts, struct error *error)
{
    /* Losing any other change only repeats work that is safe to repeat. */
    bool matters = job->flags & JOB_RUNS_ONCE;
    IN_TURN(&store->ledgers, job->tenant, TURN_WRITE);
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, matters ? SURVIVES_HOST : SURVIVES_PROCESS,
                          error));
    TRY(database_run(
        &store->writer, error,
        "UPDATE jobs SET state = ?1, starts = starts + iif(?5 < 0, -(state = 'running'), ?5),"
        " started_ns = iif(?1 = 'running', ?2, NULL), flags = flags | ?3"
        " WHERE number = ?4 AND finished_ns IS NULL",
        "tiiii", job_state_names[state], realtime_ns(), job->flags, job->number, more_starts));
    return transaction_commit(&transaction, error);
}

int job_store_set_state(struct store *store, const struct stored_job *job, enum job_state state,
                        struct error *error)
{
    return WITH_ROOM(store, set_state(store, job, state, state == JOB_RUNNING, error));
}

int job_store_defer(struct store *store, const struct stored_job *job, struct error *error)
{
    return WITH_ROOM(store, set_state(store, job, JOB_QUEUED, -1, error));
}

/* Returns 0 if the job was done already, and otherwise 1 more than the pieces that it erased. */
static int finish(struct store *store, const struct stored_job *job,
                  const struct job_outcome *outcome, const struct part_drafts *drafts,
                  struct error *error)
{
    IN_TURN(&store->ledgers, job->tenant, TURN_WRITE);
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, job_durability(job), error));
    int changed = database_run(
        &store->writer, error,
        "UPDATE jobs SET state = 'done', verdict = ?, finished_ns = ?,"
        " stored_bytes = ?, result_bytes = ?, flags = flags | ?"
        " WHERE number = ? AND finished_ns IS NULL",
        "tiiiii", verdict_name(outcome->verdict), realtime_ns(), ROW_BYTES + drafts->stored_bytes,
        (int64_t)drafts->sizes[JOB_PART_RESULT], drafts->file_flags, job->number);
    if (changed <= 0)
        return changed;
    int erased = part_pieces_erase_some(store, job->number, JOB_PART_REQUEST, error);
    TRY(erased);
    TRY(part_drafts_insert(drafts, job->number, error));
    TRY(usage_add(store, job->tenant, &outcome->usage, error));
    return transaction_commit(&transaction, error) ?: 1 + erased;
}

int job_store_finish(struct store *store, const struct stored_job *job,
                     const struct job_outcome *outcome, struct error *error)
{
    CLEANUP(part_drafts_close) struct part_drafts drafts = {.store = store, .job = job};
    for (enum job_part part = job->flags & JOB_TRANSIENT ? JOB_PART_RESULT : 0;
         part < JOB_PART_REQUEST; part++)
        TRY(part_draft(&drafts, part, outcome->write_part, outcome->context, error));
    int done = WITH_ROOM(store, finish(store, job, outcome, &drafts, error));
    store->is_failing = done < 0;
    if (done <= 0)
        return done;
    drafts.are_kept = true;
    /* What these leave goes with the result, at the latest. */
    struct error unused;
    part_files_remove(store, job->id.text, job->flags & JOB_HAS_FILES, SURVIVES_PROCESS, &unused);
    if (done > 2)
        part_pieces_erase(store, job->number, JOB_PART_REQUEST, &unused);
    ledger_add(&store->ledgers, job->tenant, ROW_BYTES + drafts.stored_bytes - job->stored_bytes,
               -job->stored_bytes);
    return 0;
}
