#include "mayfly/fronts/service/usage.h"

#include <string.h>
#include <time.h>

#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/service.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

int usage_add(struct store *store, const char *tenant, const struct usage *usage,
              struct error *error)
{
    TRY(database_run(&store->writer, error,
                     "INSERT INTO usage VALUES (?1, date(), ?2, ?3, ?4) ON CONFLICT DO UPDATE SET"
                     " jobs = jobs + ?2, sandbox_ns = sandbox_ns + ?3, cpu_ns = cpu_ns + ?4",
                     "tiii", tenant, usage->jobs, usage->sandbox_ns, usage->cpu_ns));
    return 0;
}

static int read_day(struct request *request, const char *name, const char **day)
{
    const char *text = request_query(request, name);
    if (!text)
        return 0;
    const char *end = strptime(text, "%Y-%m-%d", &(struct tm){0});
    if (!end || *end || strlen(text) != strlen(*day) || strchr(text, ' '))
        return refuse(request, PROBLEM_BAD_REQUEST, "\"%s\" must be a day, as in 2030-01-31", name);
    *day = text;
    return 0;
}

static double seconds_at(const struct rows *rows, int column)
{
    return (double)rows_integer(rows, column) / 1e6;
}

static int add_totals(struct request *request, const char *from, const char *to, json_t *totals)
{
    const struct caller *caller = &request->caller;
    /* In microseconds, since a large host's nanoseconds would overflow within years. */
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &request->service->store->lister, &request->problem.words,
        "SELECT tenant, sum(jobs), sum(sandbox_ns / 1000), sum(cpu_ns / 1000) FROM usage"
        " WHERE tenant BETWEEN coalesce(?1, '') AND coalesce(?1, '~') AND day BETWEEN ?2 AND ?3"
        " GROUP BY tenant ORDER BY tenant",
        "ttt", caller_scope(caller), from, to);
    int more;
    while ((more = rows_next(&rows)) > 0)
        TRY(json_array_append_new(totals, json_pack("{ss sI sf sf}", "tenant", rows_text(&rows, 0),
                                                    "jobs", (json_int_t)rows_integer(&rows, 1),
                                                    "sandbox_seconds", seconds_at(&rows, 2),
                                                    "cpu_seconds", seconds_at(&rows, 3))));
    return more;
}

static int get_usage(struct request *request)
{
    const char *from = "0000-01-01", *to = "9999-12-31";
    TRY(read_day(request, "from", &from));
    TRY(read_day(request, "to", &to));
    json_auto_t *totals = json_array();
    TRY(add_totals(request, from, to, totals));
    return reply_json(request, 200, json_pack("{sO}", "usage", totals));
}

const struct route usage_routes[] = {
    {"GET", "/v1/usage", get_usage, ACCESS_TENANT, 0},
    {0},
};
