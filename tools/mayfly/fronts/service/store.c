#include "mayfly/fronts/service/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/files.h"
#include "vmm/base/cleanup.h"

#define FILE_NAME "service.db"
#define APPLICATION_ID "0x4d464c59" /* "MFLY" */

/* Entry N takes a database from schema version N to N + 1. A released entry never changes. */
static const char *const migrations[] = {
    "PRAGMA application_id = " APPLICATION_ID ";"
    "CREATE TABLE jobs ("
    "  number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL,"
    "  actor TEXT NOT NULL, label TEXT, state TEXT NOT NULL, verdict TEXT, sandbox TEXT,"
    "  flags INTEGER NOT NULL, memory_bytes INTEGER NOT NULL, starts INTEGER NOT NULL DEFAULT 0,"
    "  idempotency_key TEXT, digest TEXT, stored_bytes INTEGER NOT NULL,"
    "  result_bytes INTEGER NOT NULL DEFAULT 0,"
    "  created_ns INTEGER NOT NULL, started_ns INTEGER, finished_ns INTEGER);"
    "CREATE INDEX jobs_by_tenant ON jobs (tenant, number);"
    "CREATE INDEX jobs_by_end ON jobs (finished_ns);"
    "CREATE UNIQUE INDEX jobs_by_key ON jobs (tenant, idempotency_key)"
    "  WHERE idempotency_key IS NOT NULL;"
    "CREATE TABLE pieces ("
    "  job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, part INTEGER NOT NULL,"
    "  start INTEGER NOT NULL, padding BLOB NOT NULL, data BLOB NOT NULL,"
    "  PRIMARY KEY (job, part, start));"
    "CREATE TABLE storage (tenant TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN"
    "  INSERT INTO storage VALUES (new.tenant, new.stored_bytes)"
    "  ON CONFLICT DO UPDATE SET bytes = bytes + new.stored_bytes; END;"
    "CREATE TRIGGER job_resized AFTER UPDATE OF stored_bytes ON jobs BEGIN"
    "  UPDATE storage SET bytes = bytes + new.stored_bytes - old.stored_bytes"
    "  WHERE tenant = new.tenant; END;"
    "CREATE TRIGGER job_removed AFTER DELETE ON jobs BEGIN"
    "  UPDATE storage SET bytes = bytes - old.stored_bytes WHERE tenant = old.tenant; END;"
    "CREATE TABLE tokens ("
    "  id TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL, role TEXT NOT NULL,"
    "  created_ns INTEGER NOT NULL, revoked_ns INTEGER);"
    "CREATE TABLE usage ("
    "  tenant TEXT NOT NULL, day TEXT NOT NULL, jobs INTEGER NOT NULL, sandbox_ns INTEGER NOT NULL,"
    "  cpu_ns INTEGER NOT NULL, PRIMARY KEY (tenant, day)) WITHOUT ROWID;"
    "CREATE TABLE sandbox_meters ("
    "  id TEXT PRIMARY KEY, read_ns INTEGER NOT NULL, cpu_ns INTEGER NOT NULL) WITHOUT ROWID;",
};

static int read_version(struct database *database, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(database, error, "PRAGMA user_version", "");
    TRY(rows_next(&rows));
    int64_t version = rows_integer(&rows, 0);
    if (version < 0 || version > (int64_t)ARRAY_LENGTH(migrations))
        return fail(error, EPROTO,
                    "its schema is version %jd, and this release reads up to %zu: upgrade Mayfly",
                    (intmax_t)version, ARRAY_LENGTH(migrations));
    return (int)version;
}

static int migrate(struct database *database, struct error *error)
{
    int version = read_version(database, error);
    TRY(version);
    TRY(database_script(database, "PRAGMA page_size = " PAGE_BYTES "; PRAGMA journal_mode = WAL",
                        error));
    for (; version < (int)ARRAY_LENGTH(migrations); version++) {
        char mark[48];
        snprintf(mark, sizeof mark, "PRAGMA user_version = %d", version + 1);
        CLEANUP(transaction_close) struct transaction transaction = {0};
        TRY(transaction_begin(&transaction, database, SURVIVES_HOST, error));
        TRY(database_script(database, migrations[version], error));
        TRY(database_script(database, mark, error));
        TRY(transaction_commit(&transaction, error));
    }
    return 0;
}

int store_open(struct store *store, const struct places *places, struct error *error)
{
    struct path path;
    TRY(path_format(&path, error, "%s/" SERVICE_FOLDER "/" FILE_NAME, places->state.text));
    AUTO_CLOSE int folder = places_open_state(places, SERVICE_FOLDER, error);
    TRY(folder);
    AUTO_CLOSE int lock = lock_file_wait(folder, "schema.lock", -1);
    if (lock < 0)
        return fail(error, -lock, "cannot lock %s: %s", path.text, strerror(-lock));
    /* SQLite would create it for all to read, and gives its other files the same mode. */
    int created = openat(folder, FILE_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (created < 0 && errno != EEXIST)
        return fail_errno(error, "cannot create %s", path.text);
    close_fd(&created);
    store->needs_scrub = true; /* the last daemon may have been killed before it could */
    int status = database_open(&store->writer, path.text, error)
                     ?: migrate(&store->writer, error)
                            ?: database_open(&store->reader, path.text, error);
    return status < 0 ? fail_within(error, status, "cannot use %s", path.text) : 0;
}

void store_close(struct store *store)
{
    database_close(&store->reader);
    database_close(&store->writer);
}

void store_scrub(struct store *store)
{
    pthread_mutex_lock(&store->writer.lock); /* another thread's scrub may be under way */
    if (atomic_exchange(&store->needs_scrub, false) &&
        database_scrub(&store->writer, &(struct error){0}) < 0)
        store->needs_scrub = true;
    pthread_mutex_unlock(&store->writer.lock);
}

void store_probe(struct store *store)
{
    store->is_failing = database_script(&store->writer, "PRAGMA application_id = " APPLICATION_ID,
                                        &(struct error){0}) < 0;
}
