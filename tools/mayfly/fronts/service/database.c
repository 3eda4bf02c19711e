#include "mayfly/fronts/service/database.h"

#include <sqlite3.h>
#include <stdarg.h>

#define BUSY_TIMEOUT_MS 10000

struct database *database_hold(struct database *database)
{
    if (database->holder != pthread_self()) {
        pthread_mutex_lock(&database->turnstile);
        pthread_mutex_lock(&database->lock);
        pthread_mutex_unlock(&database->turnstile);
        database->holder = pthread_self();
    }
    database->depth++;
    return database;
}

void database_release(struct database **database)
{
    if (--(*database)->depth > 0)
        return;
    (*database)->holder = 0;
    pthread_mutex_unlock(&(*database)->lock);
}

static int explain(struct database *database, struct error *error)
{
    if (!database->handle)
        return fail(error, EIO, "the service's database is not open");
    int code = sqlite3_errcode(database->handle), cause = sqlite3_system_errno(database->handle);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        database->is_damaged = true;
    if (code == SQLITE_FULL || sqlite3_extended_errcode(database->handle) == SQLITE_IOERR_SHMSIZE ||
        ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && (cause == ENOSPC || cause == EDQUOT)))
        return fail(error, ENOSPC, "the service's database failed: the disk is full");
    return fail(error, EIO, "the service's database failed: %s", sqlite3_errmsg(database->handle));
}

int database_script(struct database *database, const char *sql, struct error *error)
{
    HELD struct database *held = database_hold(database);
    return sqlite3_exec(database->handle, sql, NULL, NULL, NULL) ? explain(database, error) : 0;
}

static int connect_to(struct database *database, const char *path, struct error *error)
{
    database->syncs = true;
    if (sqlite3_open_v2(path, &database->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL))
        return explain(database, error);
    sqlite3_busy_timeout(database->handle, BUSY_TIMEOUT_MS);
    return database_script(database,
                           "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
                           "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
                           "PRAGMA journal_size_limit = 16777216",
                           error);
}

int database_open(struct database *database, const char *path, struct error *error)
{
    HELD struct database *held = database_hold(database);
    int status = connect_to(database, path, error);
    if (status < 0)
        database_close(database);
    return status;
}

void database_close(struct database *database)
{
    HELD struct database *held = database_hold(database);
    for (size_t i = 0; i < MAX_STATEMENTS; i++) {
        sqlite3_finalize(TAKE(database->statements[i].compiled));
        database->statements[i].sql = NULL;
    }
    sqlite3_close(TAKE(database->handle));
}

static int compile(struct rows *rows, const char *sql)
{
    struct database *database = rows->database;
    for (size_t i = 0; i < MAX_STATEMENTS; i++) {
        __auto_type slot = &database->statements[i];
        if (!slot->sql && sqlite3_prepare_v3(database->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                             &slot->compiled, NULL))
            return explain(database, rows->error);
        slot->sql = slot->sql ?: sql;
        if (slot->sql == sql) {
            rows->statement = slot->compiled;
            return 0;
        }
    }
    return fail(rows->error, ENOMEM, "there are more statements than MAX_STATEMENTS");
}

static int bind_value(sqlite3_stmt *statement, int index, char type, va_list *values)
{
    if (type == 'i')
        return sqlite3_bind_int64(statement, index, va_arg(*values, int64_t));
    const char *data = va_arg(*values, const char *);
    if (type == 't')
        return sqlite3_bind_text(statement, index, data, -1, SQLITE_STATIC);
    return sqlite3_bind_blob64(statement, index, data, va_arg(*values, size_t), SQLITE_STATIC);
}

static struct rows start(struct database *database, struct error *error, const char *sql,
                         const char *types, va_list *values)
{
    struct rows rows = {.database = database_hold(database), .error = error};
    rows.failure = compile(&rows, sql);
    for (int i = 0; types[i] && !rows.failure; i++)
        if (bind_value(rows.statement, i + 1, types[i], values) != SQLITE_OK)
            rows.failure = explain(database, error);
    return rows;
}

struct rows database_query(struct database *database, struct error *error, const char *sql,
                           const char *types, ...)
{
    va_list values;
    va_start(values, types);
    struct rows rows = start(database, error, sql, types, &values);
    va_end(values);
    return rows;
}

int database_run(struct database *database, struct error *error, const char *sql, const char *types,
                 ...)
{
    va_list values;
    va_start(values, types);
    CLEANUP(rows_close) struct rows rows = start(database, error, sql, types, &values);
    va_end(values);
    TRY(rows_next(&rows));
    return sqlite3_changes(database->handle);
}

int rows_next(struct rows *rows)
{
    TRY(rows->failure);
    int code = sqlite3_step(rows->statement);
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        return rows->failure = explain(rows->database, rows->error);
    return code == SQLITE_ROW;
}

int64_t rows_integer(const struct rows *rows, int column)
{
    return sqlite3_column_int64(rows->statement, column);
}

const char *rows_text(const struct rows *rows, int column)
{
    return (const char *)sqlite3_column_text(rows->statement, column);
}

const char *rows_blob(const struct rows *rows, int column, size_t *size)
{
    const char *data = sqlite3_column_blob(rows->statement, column);
    *size = data ? (size_t)sqlite3_column_bytes(rows->statement, column) : 0;
    return data ?: "";
}

void rows_close(struct rows *rows)
{
    if (rows->statement) {
        sqlite3_reset(rows->statement);
        sqlite3_clear_bindings(rows->statement);
    }
    database_release(&rows->database);
}

int transaction_begin(struct transaction *transaction, struct database *database,
                      enum durability durability, struct error *error)
{
    transaction->database = database_hold(database);
    bool syncs = durability == SURVIVES_HOST;
    if (syncs != database->syncs)
        TRY(database_script(
            database, syncs ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL", error));
    database->syncs = syncs;
    TRY(database_run(database, error, "BEGIN IMMEDIATE", ""));
    return 0;
}

int transaction_commit(struct transaction *transaction, struct error *error)
{
    TRY(database_run(transaction->database, error, "COMMIT", ""));
    return 0;
}

void transaction_close(struct transaction *transaction)
{
    struct database *database = TAKE(transaction->database);
    if (!database)
        return;
    struct error unused;
    if (database->handle && !sqlite3_get_autocommit(database->handle))
        database_script(database, "ROLLBACK", &unused);
    database_release(&database);
}

int database_scrub(struct database *database, struct error *error)
{
    HELD struct database *held = database_hold(database);
    if (!database->handle)
        return explain(database, error);
    /* Somebody's backup may be reading, and must not hold up every writer for long. */
    sqlite3_busy_timeout(database->handle, 250);
    int code =
        sqlite3_wal_checkpoint_v2(database->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    int status = code == SQLITE_OK ? 0 : explain(database, error);
    sqlite3_busy_timeout(database->handle, BUSY_TIMEOUT_MS);
    return status;
}

void database_look_afresh(struct database *database)
{
    HELD struct database *held = database_hold(database);
    if (!database->handle)
        return;
    int has_moved = 0;
    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved)
        database->is_damaged = true;
    sqlite3_db_release_memory(database->handle);
}
