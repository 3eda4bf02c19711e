/* The routes under /v1/audit. Each reads the whole log, so a tenant's take turns. */
#include <string.h>

#include "mayfly/audit/reader.h"
#include "mayfly/audit/verify.h"
#include "mayfly/common/json.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/service.h"
#include "mayfly/fronts/service/store.h"
#include "vmm/base/cleanup.h"

#define TENANT_KEY "\"tenant\": \""

/* The last `limit` matches before the cursor, in a ring. Records are numbered among those that the
 * caller may see, so that a cursor says nothing of other tenants. */
struct audit_search {
    const char *tenant; /* or NULL */
    char *words;        /* as the log spells them */
    int64_t limit, before;
    int64_t seen, matched;
    struct found_record {
        char *line;
        int64_t number;
    } * ring;
};

static void audit_search_free(struct audit_search *search)
{
    for (int64_t i = 0; search->ring && i < search->limit; i++)
        free(search->ring[i].line);
    free(search->ring);
    free(search->words);
}

/* A record's own tenant comes before any text that a tenant chose. */
static bool is_tenants(const char *line, const char *tenant)
{
    const char *key = strstr(line, TENANT_KEY);
    size_t size = strlen(tenant);
    return key && strncmp(key + strlen(TENANT_KEY), tenant, size) == 0 &&
           key[strlen(TENANT_KEY) + size] == '"';
}

/* A search that matched "uid", "pid", "seq" or "prev" would let a tenant spell them out. The first
 * two come just before the tenant, and the others last. */
static bool matches_in_sight(const char *line, const char *words)
{
    const char *first = strstr(line, "\"uid\": "), *tenant = strstr(line, TENANT_KEY), *end = NULL;
    for (const char *at = tenant; (at = strstr(at + 1, "\"seq\": "));)
        end = at;
    const char *early = strcasestr(line, words), *late = strcasestr(tenant, words);
    return (early && first && early + strlen(words) <= first) ||
           (late && end && late + strlen(words) <= end);
}

static int scan(struct audit_search *search, const struct places *places, struct error *error)
{
    CLEANUP(log_reader_close) struct log_reader reader = {0};
    TRY(log_reader_open(&reader, places, error));
    int more = 0;
    while (search->seen + 1 < search->before && (more = log_reader_next(&reader, error)) > 0) {
        if (search->tenant && !is_tenants(reader.line, search->tenant))
            continue;
        search->seen++;
        const char *words = search->words + 1; /* past its quote */
        if (search->tenant ? !matches_in_sight(reader.line, words)
                           : !strcasestr(reader.line, words))
            continue;
        struct found_record *place = &search->ring[search->matched++ % search->limit];
        free(place->line);
        *place = (struct found_record){strdup(reader.line), search->seen};
        if (!place->line)
            return -ENOMEM;
    }
    return MIN(more, 0);
}

static int add_record(json_t *records, const char *line, bool sees_all)
{
    static const char *const of_the_host[] = {"seq", "prev", "uid", "pid"};
    json_t *record = json_loads(line, JSON_ALLOW_NUL, NULL);
    for (size_t i = 0; !sees_all && i < ARRAY_LENGTH(of_the_host); i++)
        json_object_del(record, of_the_host[i]);
    return record ? json_array_append_new(records, record) : 0; /* a torn line is for verify */
}

static int search_audit(struct request *request)
{
    json_auto_t *wanted = json_any_string(request_query(request, "q") ?: "");
    CLEANUP(audit_search_free)
    struct audit_search search = {
        .tenant = caller_scope(&request->caller),
        .words = json_dumps(wanted, JSON_ENCODE_ANY | JSON_ENSURE_ASCII),
        .before = INT64_MAX,
    };
    TRY(request_page(request, &search.limit, &search.before));
    if (!search.words || !(search.ring = calloc((size_t)search.limit, sizeof *search.ring)))
        return -ENOMEM;
    *strrchr(search.words, '"') = '\0';
    IN_TURN(&request->service->store->ledgers, request->caller.tenant, TURN_AUDIT);
    TRY(scan(&search, request->service->places, &request->problem.words));
    json_auto_t *records = json_array();
    int64_t first = MAX(search.matched - search.limit, 0);
    for (int64_t i = search.matched; i-- > first;)
        TRY(add_record(records, search.ring[i % search.limit].line, request->caller.sees_all));
    return reply_page(request, "records", records,
                      first > 0 ? search.ring[first % search.limit].number : 0);
}

/* All tenants share one chain, so its length and its head are an admin's business. */
static int verify_audit(struct request *request)
{
    struct chain_check check = {0};
    struct error damage;
    snprintf(check.from, sizeof check.from, "%s", request_query(request, "from") ?: "");
    IN_TURN(&request->service->store->ledgers, request->caller.tenant, TURN_AUDIT);
    int is_intact = audit_verify(&check, request->service->places, &damage);
    if (is_intact < 0)
        return refuse(request, PROBLEM_INTERNAL, "%s", damage.text);
    if (request->caller.role != ROLE_ADMIN)
        return reply_json(request, 200, json_pack("{sb}", "intact", is_intact));
    return reply_json(request, 200,
                      json_pack("{sb sI ss* so*}", "intact", is_intact, "records",
                                (json_int_t)check.lines, "head", is_intact ? check.last.hash : NULL,
                                "damage", is_intact ? NULL : json_any_string(damage.text)));
}

const struct route audit_routes[] = {
    {"GET", "/v1/audit", search_audit, ACCESS_TENANT, 0},
    {"GET", "/v1/audit/verify", verify_audit, ACCESS_TENANT, 0},
    {0},
};
