/* One connection to SQLite, which threads take turns on. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define MAX_STATEMENTS 64

/* Starts as all zeros. A call that fails for want of disk returns -ENOSPC. */
struct database {
    struct sqlite3 *handle; /* or NULL while it is closed, when every call fails */
    pthread_mutex_t turnstile, lock;
    _Atomic pthread_t holder;
    unsigned depth;
    atomic_bool is_damaged; /* some call has found it so */
    bool syncs;
    struct {
        const char *sql;
        struct sqlite3_stmt *compiled;
    } statements[MAX_STATEMENTS];
};

int database_open(struct database *database, const char *path, struct error *error);
void database_close(struct database *database);

/* Every call here holds the connection while it works. This holds it for longer, and may be nested:
 *   HELD struct database *held = database_hold(database);
 * A thread that lets go and comes straight back goes behind those that were waiting. */
struct database *database_hold(struct database *database);
void database_release(struct database **database);

#define HELD CLEANUP(database_release) __attribute__((unused))

/* Runs statements that take no values. */
int database_script(struct database *database, const char *sql, struct error *error);

/* Here `sql` is one statement, and a constant, since it is compiled once. `types` has a letter for
 * each value: t for a string or NULL, i for an int64_t, and b for a pointer and a size_t.
 * This one returns how many rows it changed. */
int database_run(struct database *database, struct error *error, const char *sql, const char *types,
                 ...);

/* A query under way. It has the connection to itself, and borrows its values, until it is closed.
 */
struct rows {
    struct database *database;
    struct sqlite3_stmt *statement;
    struct error *error;
    int failure;
};

struct rows database_query(struct database *database, struct error *error, const char *sql,
                           const char *types, ...);

/* Returns 1 with a row, and 0 at the end. */
int rows_next(struct rows *rows);
int64_t rows_integer(const struct rows *rows, int column);
const char *rows_text(const struct rows *rows, int column); /* or NULL */
const char *rows_blob(const struct rows *rows, int column, size_t *size);
void rows_close(struct rows *rows);

enum durability {
    SURVIVES_PROCESS, /* the death of this process, and perhaps not a loss of power */
    SURVIVES_HOST,
};

/* Starts as all zeros. Closing it undoes whatever was not committed. */
struct transaction {
    struct database *database;
};

int transaction_begin(struct transaction *transaction, struct database *database,
                      enum durability durability, struct error *error);
int transaction_commit(struct transaction *transaction, struct error *error);
void transaction_close(struct transaction *transaction);

/* Empties the write-ahead log, where what has been deleted would otherwise linger. */
int database_scrub(struct database *database, struct error *error);

/* Makes the next query read the file, and not what was cached of it. Notes as damage that the file
 * has been removed or replaced. */
void database_look_afresh(struct database *database);
