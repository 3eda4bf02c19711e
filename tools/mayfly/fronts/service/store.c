#include "mayfly/fronts/service/store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/disk_space.h"
#include "mayfly/common/files.h"
#include "mayfly/fronts/service/schema.h"
#include "mayfly/fronts/service/spare_room.h"
#include "mayfly/fronts/service/sparse.h"
#include "vmm/base/units.h"

#define SMALL_RESULT_BYTES (256 * KIB)
#define MIN_LOG_ROOM_BYTES MIB

static void disconnect(struct store *store)
{
    const struct spare_files files = spare_files_note(store->folder_fd);
    database_close(&store->lister);
    database_close(&store->reader);
    database_close(&store->writer);
    spare_files_tidy(store->folder_fd, &files);
}

/* It does nothing while another process has the database open. */
static void tend_files(struct store *store, bool moves_log)
{
    AUTO_CLOSE int claim = database_file_claim(store->folder_fd);
    if (claim < 0)
        return;
    spare_log_drop_lost(store->folder_fd);
    if (moves_log)
        spare_log_begin(store->folder_fd, claim);
}

static int reconnect(struct store *store, bool moves_log, struct error *error)
{
    HELD struct database *writer = database_hold(&store->writer);
    HELD struct database *reader = database_hold(&store->reader);
    HELD struct database *lister = database_hold(&store->lister);
    disconnect(store);
    tend_files(store, moves_log);
    store->log_is_in_memory = spare_log_is_used(store->folder_fd);
    TRY(database_open(writer, store->path.text, error));
    TRY(schema_migrate(writer, error));
    TRY(database_open(reader, store->path.text, error));
    return database_open(lister, store->path.text, error);
}

/* Closing the connections removes an empty log, and with it the room that the next one needs. So
 * this keeps them shut to others until it has found some. */
static int connect_somehow(struct store *store, struct error *error)
{
    HELD struct database *writer = database_hold(&store->writer);
    HELD struct database *reader = database_hold(&store->reader);
    HELD struct database *lister = database_hold(&store->lister);
    int status = reconnect(store, false, error);
    if (status != -ENOSPC)
        return status;
    ballast_release(store->folder_fd);
    status = reconnect(store, false, error);
    return status == -ENOSPC ? reconnect(store, true, error) : status;
}

static void give_back_free_pages(int folder)
{
    AUTO_CLOSE int claim = database_file_claim(folder);
    if (claim >= 0)
        sparse_catch_up(claim);
}

int store_open(struct store *store, const struct places *places, struct error *error)
{
    struct path path;
    TRY(path_format(&path, error, "%s/" SERVICE_FOLDER "/" DATABASE_NAME, places->state.text));
    int folder = places_open_state(places, SERVICE_FOLDER, error);
    TRY(folder);
    store->folder_fd = folder;
    store->path = path;
    AUTO_CLOSE int lock = lock_file_wait(folder, "schema.lock", -1);
    if (lock < 0)
        return fail(error, -lock, "cannot lock %s: %s", path.text, strerror(-lock));
    /* SQLite would create it for all to read, and gives its other files the same mode. */
    int created = openat(folder, DATABASE_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (created < 0 && errno != EEXIST)
        return fail_errno(error, "cannot create %s", path.text);
    close_fd(&created);
    sparse_install();
    spare_log_install();
    give_back_free_pages(folder);
    store->needs_scrub = true; /* the last daemon may have been killed before it could */
    int status = connect_somehow(store, error);
    return status < 0 ? fail_within(error, status, "cannot use %s", path.text) : 0;
}

void store_close(struct store *store)
{
    if (!store->path.text[0])
        return;
    disconnect(store);
    ledgers_free(&store->ledgers);
    close_fd(&store->folder_fd);
}

bool store_make_room(struct store *store, int tries)
{
    struct error unused;
    HELD struct database *writer = database_hold(&store->writer);
    if (tries > 2)
        return false;
    if (tries == 1)
        ballast_release(store->folder_fd);
    if (tries == 2 && !store->log_is_in_memory)
        reconnect(store, true, &unused);
    database_scrub(writer, &unused);
    return true;
}

uint64_t store_room(struct store *store)
{
    struct disk_space space;
    if (store->log_is_in_memory || disk_space_read(store->folder_fd, &space) < 0)
        return 0;
    /* The next checkpoint may add as much to the database as its log holds. */
    struct stat log = {0};
    fstatat(store->folder_fd, DATABASE_NAME "-wal", &log, 0);
    return space.room - MIN(space.room, SMALL_RESULT_BYTES + (uint64_t)log.st_size);
}

void store_scrub(struct store *store)
{
    struct error unused;
    HELD struct database *writer =
        database_hold(&store->writer); /* another thread's scrub may be under way */
    if (atomic_exchange(&store->needs_scrub, false) &&
        WITH_ROOM(store, database_scrub(writer, &unused)) < 0)
        store->needs_scrub = true;
}

static bool log_fits_on_disk(struct store *store)
{
    struct disk_space space;
    return database_scrub(&store->writer, &(struct error){0}) == 0 &&
           disk_space_read(store->folder_fd, &space) == 0 && space.free >= MIN_LOG_ROOM_BYTES;
}

/* The indexes take under a hundredth of the file, and as much again in the log. */
static void add_indexes(struct store *store)
{
    struct stat file;
    if (stat(store->path.text, &file) < 0 || store_room(store) <= (uint64_t)file.st_size / 32)
        return;
    store->has_indexes = schema_add_indexes(&store->writer, &(struct error){0}) == 0;
    store->needs_scrub = true;
}

static bool is_connected(struct store *store)
{
    HELD struct database *lister = database_hold(&store->lister);
    return lister->handle;
}

void store_maintain(struct store *store)
{
    struct error error;
    store_scrub(store);
    if (!is_connected(store) || (store->log_is_in_memory && log_fits_on_disk(store)))
        store->is_failing = connect_somehow(store, &error) < 0;
    if (!store->log_is_in_memory)
        ballast_take(store->folder_fd);
    if (!store->has_indexes)
        add_indexes(store);
    if (schema_probe_reading(&store->lister, &error) < 0)
        store->is_failing = true;
    else if (store->is_failing)
        store->is_failing = WITH_ROOM(store, schema_probe_writing(&store->writer, &error)) < 0;
}

int store_check(struct store *store, struct error *error)
{
    if (store->writer.is_damaged || store->reader.is_damaged || store->lister.is_damaged)
        return fail(error, EIO,
                    "the service's database is damaged: stop the service, and restore or "
                    "remove " SERVICE_FOLDER "/ in its state folder");
    if (store->is_failing)
        return fail(error, EIO, "the service cannot write to its database: see its log");
    return 0;
}
