/* /v1/me and /v1/overview */
#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/service.h"
#include "mayfly/fronts/service/tokens.h"
#include "mayfly/policy/stop.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define HOUR_NS (3600 * NS_PER_SECOND)
#define HOURS 24

static int get_caller(struct request *request)
{
    const struct caller *caller = &request->caller;
    return reply_json(request, 200,
                      json_pack("{ss ss ss ss? so so?}", "tenant", caller->tenant, "role",
                                role_names[caller->role], "actor", caller->actor, "name",
                                caller->name[0] ? caller->name : NULL, "expires",
                                json_time_or_null(caller->expires_ns), "stop",
                                stop_describe(request->service->places, caller->tenant)));
}

/* Each row is a name and its count. */
static int add_counts(struct rows *rows, json_t *counts)
{
    int more;
    while ((more = rows_next(rows)) > 0)
        TRY(json_object_set_new(counts, rows_text(rows, 0), json_integer(rows_integer(rows, 1))));
    return more;
}

static int count_unfinished(struct request *request, json_t *counts)
{
    CLEANUP(rows_close)
    struct rows rows =
        database_query(&request->service->store->lister, &request->problem.words,
                       "SELECT state, count(*) FROM jobs INDEXED BY jobs_by_end"
                       " WHERE finished_ns IS NULL AND (?1 IS NULL OR tenant = ?1) GROUP BY state",
                       "t", caller_scope(&request->caller));
    return add_counts(&rows, counts);
}

/* An hour at a time, so that others get their turn at the database. */
static int add_hour(struct request *request, int64_t start_ns, json_t *hours)
{
    json_auto_t *counts = json_object();
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &request->service->store->lister, &request->problem.words,
        "SELECT verdict, count(*) FROM jobs INDEXED BY jobs_by_end WHERE finished_ns >= ?2"
        " AND finished_ns < ?3 AND (?1 IS NULL OR tenant = ?1) GROUP BY verdict",
        "tii", caller_scope(&request->caller), start_ns, start_ns + HOUR_NS);
    TRY(add_counts(&rows, counts));
    return json_array_append_new(
        hours, json_pack("{so sO}", "start", json_time(start_ns), "verdicts", counts));
}

static int get_overview(struct request *request)
{
    json_auto_t *hours = json_array();
    json_auto_t *queue = json_pack("{si si si}", "pending_approval", 0, "queued", 0, "running", 0);
    IN_TURN(&request->service->store->ledgers, request->caller.tenant, TURN_LIST);
    TRY(count_unfinished(request, queue));
    int64_t now = realtime_ns() / HOUR_NS;
    for (int64_t hour = now - HOURS + 1; hour <= now; hour++)
        TRY(add_hour(request, hour * HOUR_NS, hours));
    return reply_json(request, 200, json_pack("{sO sO}", "queue", queue, "hours", hours));
}

const struct route overview_routes[] = {
    {"GET", "/v1/me", get_caller, ACCESS_ANY_ROLE, 0},
    {"GET", "/v1/overview", get_overview, ACCESS_TENANT, 0},
    {0},
};
