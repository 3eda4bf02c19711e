#include "mayfly/fronts/service/schema.h"

#include <stdio.h>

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

    /* From here on a part may be a file. What is in `pieces` stays there until it is erased, so
     * that this needs no time and no room. */
    "ALTER TABLE jobs ADD COLUMN max_result_bytes INTEGER NOT NULL DEFAULT 0",

    "ALTER TABLE tokens ADD COLUMN name TEXT; ALTER TABLE tokens ADD COLUMN expires_ns INTEGER",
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

int schema_migrate(struct database *database, struct error *error)
{
    int version = read_version(database, error);
    TRY(version);
    TRY(database_script(database, "PRAGMA page_size = 4096; PRAGMA journal_mode = WAL", error));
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

int schema_add_indexes(struct database *database, struct error *error)
{
    return database_script(
        database,
        "CREATE INDEX IF NOT EXISTS jobs_by_state ON jobs (tenant, state, number);"
        "CREATE INDEX IF NOT EXISTS jobs_transient ON jobs (number) WHERE flags & 4",
        error);
}

int schema_probe_reading(struct database *database, struct error *error)
{
    database_look_afresh(database);
    return database_script(
        database,
        "SELECT * FROM jobs ORDER BY number DESC LIMIT 1;"
        "SELECT max(id) FROM jobs; SELECT max(tenant) FROM jobs;"
        "SELECT max(finished_ns) FROM jobs;"
        "SELECT part FROM pieces ORDER BY rowid DESC LIMIT 1;"
        "SELECT max(job) FROM pieces; SELECT * FROM storage LIMIT 1;"
        "SELECT * FROM tokens ORDER BY digest LIMIT 1; SELECT * FROM usage LIMIT 1",
        error);
}

int schema_probe_writing(struct database *database, struct error *error)
{
    return database_script(database, "PRAGMA application_id = " APPLICATION_ID, error);
}
