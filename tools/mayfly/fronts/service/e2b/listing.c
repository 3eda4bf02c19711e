#include "mayfly/fronts/service/e2b/listing.h"

#include <microhttpd.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "mayfly/fronts/service/e2b/access.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/sandbox_index.h"
#include "mayfly/job/labels.h"
#include "mayfly/run/lasting.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MAX_PAGE 100

/* Every name under localhost leads to this machine, with no DNS. */
static json_t *domain_of(const struct request *request)
{
    const char *chosen = request->service->options->e2b_domain;
    const char *port = strrchr(request_header(request, "Host") ?: "", ':') ?: ":";
    bool has_port = port[1] && !port[1 + strspn(port + 1, "0123456789")];
    return chosen ? json_string(chosen) : json_sprintf("localhost%s", has_port ? port : "");
}

json_t *e2b_describe(const struct request *request, const struct record *record,
                     bool for_connecting)
{
    const struct limits *limits = &record->setup.limits;
    const struct e2b_settings settings = e2b_settings_of(record);
    json_auto_t *object = json_pack(
        "{ss ss ss ss ss so so so ss sI sI sI so sb s{ss sb}}", "sandboxID", record->id.text,
        "templateID", settings.template, "alias", settings.template, "clientID", "mayfly",
        "envdVersion", ENVD_VERSION, "domain", domain_of(request), "startedAt",
        json_time(record->created_ns), "endAt",
        json_time(record->is_paused ? record->since_ns : lasting_end_ns(record)), "state",
        record->is_paused ? "paused" : "running", "cpuCount", (json_int_t)limits->cpus, "memoryMB",
        (json_int_t)(limits->memory_bytes / MIB), "diskSizeMB",
        (json_int_t)(limits->disk_bytes / MIB), "metadata", labels_to_json(&record->labels),
        "allowInternetAccess", record->allow.count > 0, "lifecycle", "onTimeout",
        record->timeouts.pauses_at_end ? "pause" : "kill", "autoResume", settings.auto_resume);
    if (for_connecting && record->seed[0] &&
        json_object_update_new(
            object,
            json_pack("{ss ss}", "envdAccessToken",
                      sandbox_token_of(request, record, TOKEN_FOR_ENVD).text, "trafficAccessToken",
                      sandbox_token_of(request, record, TOKEN_FOR_TRAFFIC).text)) < 0)
        return NULL;
    return json_incref(object);
}

json_t *e2b_describe_snapshot(const char *name)
{
    return json_pack("{ss s[s]}", "snapshotID", name, "names", name);
}

/* The SDKs escape each key and value, then the pairs as a form, and then that as a parameter. */
static int read_labels(const struct request *request, struct texts *labels)
{
    AUTO_FREE char *form = strdup(request_query(request, "metadata") ?: "");
    if (!form)
        return -ENOMEM;
    for (char *rest = form, *pair; (pair = strsep(&rest, "&"));) {
        for (char *plus = pair; (plus = strchr(plus, '+'));)
            *plus = ' ';
        MHD_http_unescape(pair);
        MHD_http_unescape(pair);
        if (pair[0])
            TRY(texts_add(labels, pair));
    }
    return 0;
}

struct sandbox_query {
    bool wants[2]; /* by `is_paused` */
    bool oldest_first;
    uint64_t limit;
    uint64_t cursor_ns; /* when the last of the page before was created, or 0 */
    int64_t after_ns;
    const char *template;
};

static int read_start(struct request *request, int64_t *after_ns)
{
    const char *text = request_query(request, "startedAfter");
    struct tm parts = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    char *end = NULL;
    double fraction = rest && rest[0] == '.' ? strtod(rest, &end) : 0;
    struct tm zone = {0};
    if (text && (!rest || !strptime(end ?: rest, "%z", &zone)))
        return refuse(request, PROBLEM_BAD_REQUEST, "\"startedAfter\" must be a time in RFC 3339");
    if (text)
        *after_ns = timespec_to_ns((struct timespec){timegm(&parts) - zone.tm_gmtoff,
                                                     (long)(MIN(fraction, 1) * NS_PER_SECOND)});
    return 0;
}

/* The first version has no pages, and lists only those that run. */
static int read_query(struct request *request, struct sandbox_query *query)
{
    bool is_first_version = strcmp(request->route->pattern, "/sandboxes") == 0;
    CLEANUP(texts_free) struct texts states = {0};
    TRY(request_query_all(request, "state", &states));
    *query = (struct sandbox_query){
        .wants = {states.count == 0, states.count == 0 && !is_first_version},
        .oldest_first = strcmp(request_query(request, "order") ?: "", "asc") == 0,
        .limit = is_first_version ? UINT64_MAX : MAX_PAGE,
        .template = request_query(request, "template"),
    };
    for (size_t i = 0; i < states.count; i++) {
        query->wants[false] |= strstr(states.items[i], "running") != NULL;
        query->wants[true] |= strstr(states.items[i], "paused") != NULL;
    }
    TRY(request_number(request, "limit", 1, INT32_MAX, &query->limit));
    TRY(request_number(request, "nextToken", 1, INT64_MAX, &query->cursor_ns));
    if (!is_first_version)
        query->limit = MIN(query->limit, MAX_PAGE);
    return read_start(request, &query->after_ns);
}

static bool is_wanted(const struct sandbox_query *query, const struct sandbox_summary *summary)
{
    int64_t cursor_ns = (int64_t)query->cursor_ns;
    bool is_past = !cursor_ns || (query->oldest_first ? summary->created_ns > cursor_ns
                                                      : summary->created_ns < cursor_ns);
    return is_past && query->wants[summary->is_paused] && summary->created_ns >= query->after_ns;
}

static int reply_with_next(struct request *request, json_t *page, const char *next_token)
{
    TRY(reply_json(request, 200, json_incref(page)));
    return next_token ? reply_header(request, "X-Next-Token", next_token) : 0;
}

int e2b_list_sandboxes(struct request *request)
{
    struct sandbox_query query;
    CLEANUP(texts_free) struct texts labels = {0};
    CLEANUP(bytes_free) struct bytes list = {0};
    TRY(read_query(request, &query) ?: read_labels(request, &labels));
    TRY(sandbox_index_summarize(request->service->sandboxes, request->caller.tenant, &labels, &list,
                                &request->problem.words));
    const struct sandbox_summary *all = (const void *)list.data;
    json_auto_t *page = json_array();
    char last[24] = "";
    for (size_t i = 0, count = list.size / sizeof *all; i < count; i++) {
        const struct sandbox_summary *summary = &all[query.oldest_first ? i : count - 1 - i];
        CLEANUP(record_free) struct record record = {0};
        if (!is_wanted(&query, summary) ||
            record_find(&record, request->service->places, request->caller.tenant, summary->id.text,
                        &(struct error){0}) < 0 ||
            (query.template && strcmp(query.template, e2b_settings_of(&record).template) != 0))
            continue;
        if (json_array_size(page) == query.limit)
            return reply_with_next(request, page, last);
        snprintf(last, sizeof last, "%jd", (intmax_t)summary->created_ns);
        TRY(json_array_append_new(page, e2b_describe(request, &record, false)));
    }
    return reply_with_next(request, page, NULL);
}

static bool is_as_asked(const struct request *request, const char *parameter, const char *value)
{
    const char *asked = request_query(request, parameter);
    return !asked || strcmp(asked, value ?: "") == 0;
}

int e2b_list_snapshots(struct request *request)
{
    uint64_t limit = MAX_PAGE;
    json_auto_t *all = json_array(), *page = json_array();
    TRY(request_number(request, "limit", 1, INT32_MAX, &limit));
    TRY(snapshot_list(request->service->places, request->caller.tenant, all,
                      &request->problem.words));
    size_t index;
    const json_t *snapshot;
    json_array_foreach (all, index, snapshot) {
        const char *name = e2b_text_at(snapshot, "name");
        if (strcmp(name, request_query(request, "nextToken") ?: "") < 0 ||
            !is_as_asked(request, "name", name) ||
            !is_as_asked(request, "sandboxID", e2b_text_at(snapshot, "sandbox")))
            continue;
        if (json_array_size(page) == limit)
            return reply_with_next(request, page, name);
        TRY(json_array_append_new(page, e2b_describe_snapshot(name)));
    }
    return reply_with_next(request, page, NULL);
}
