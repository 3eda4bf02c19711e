#include "mayfly/fronts/service/sandbox_usage.h"

#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "mayfly/fronts/service/usage.h"
#include "mayfly/sandbox/meter.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* A file's times lag the clock. Totals that are missed even so are part of the next. */
#define CLOCK_SLACK_NS (100 * NS_PER_MS)

/* What the reading has beyond that which is counted. A loss of power can set a meter back. */
static int find_news(struct store *store, const char *id, const struct meter_reading *reading,
                     struct usage *news, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &store->reader, error, "SELECT read_ns, cpu_ns FROM sandbox_meters WHERE id = ?", "t", id);
    int found = rows_next(&rows);
    TRY(found);
    int64_t alive_ns = found ? rows_integer(&rows, 0) : 0;
    int64_t cpu_ns = found ? rows_integer(&rows, 1) : 0;
    *news = (struct usage){.sandbox_ns = MAX(reading->alive_ns - alive_ns, 0),
                           .cpu_ns = MAX(reading->cpu_ns - cpu_ns, 0)};
    return 0;
}

static int count(struct store *store, const char *id, const struct meter_reading *reading,
                 enum durability durability, struct error *error)
{
    struct usage news;
    TRY(find_news(store, id, reading, &news, error));
    if (news.sandbox_ns == 0 && news.cpu_ns == 0)
        return 0;
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, durability, error));
    TRY(database_run(&store->writer, error,
                     "INSERT INTO sandbox_meters VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET"
                     " read_ns = read_ns + ?2, cpu_ns = cpu_ns + ?3",
                     "tii", id, news.sandbox_ns, news.cpu_ns));
    TRY(usage_add(store, reading->tenant, &news, error));
    return transaction_commit(&transaction, error);
}

static bool has_changed(int folder, const char *id, int64_t since_ns)
{
    struct stat status;
    return fstatat(folder, id, &status, 0) < 0 ||
           status.st_ctim.tv_sec * NS_PER_SECOND + status.st_ctim.tv_nsec >=
               since_ns - CLOCK_SLACK_NS;
}

static int collect(struct store *store, const struct places *places, int folder, const char *id,
                   int64_t since_ns, struct error *error)
{
    /* In this order, since a keeper writes its last totals before it removes its record. */
    bool is_last = record_has_ended(places, id, &(uint64_t){0});
    if (!is_last && !has_changed(folder, id, since_ns))
        return 0;
    struct meter_reading reading;
    int status = meter_read(folder, id, &reading);
    if (status == 0)
        TRY(count(store, id, &reading, is_last ? SURVIVES_HOST : SURVIVES_PROCESS, error));
    if (!is_last || (status < 0 && status != -EBADMSG))
        return 0;
    if ((status = meter_remove(folder, id)) < 0)
        return fail(error, -status, "cannot remove the meter of %s: %s", id, strerror(-status));
    TRY(database_run(&store->writer, error, "DELETE FROM sandbox_meters WHERE id = ?", "t", id));
    return 0;
}

int sandbox_usage_collect(struct store *store, const struct places *places, int64_t *collected_ns,
                          struct error *error)
{
    int64_t began_ns = realtime_ns();
    AUTO_CLOSE int folder = places_open_state(places, METER_FOLDER, error);
    TRY(folder);
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    for (const char *id; (id = folder_next(listing));)
        if (id[0] != '.')
            TRY(collect(store, places, folder, id, *collected_ns, error));
    *collected_ns = began_ns;
    return 0;
}
