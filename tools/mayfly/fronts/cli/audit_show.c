/* mayfly audit show */
#include <string.h>
#include <time.h>

#include "mayfly/audit/reader.h"
#include "mayfly/command/options.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/job/result.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

struct query {
    char *tenant;
    const char *verdict;
    const char *event;
    char *job_id;
    struct log_time since;
    struct log_time until;
    bool json;
};

static int set_verdict(void *field, const char *text, struct error *error)
{
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        *(const char **)field = verdict_name(verdict);
        if (strcasecmp(text, verdict_name(verdict)) == 0)
            return 0;
    }
    return fail(error, EINVAL, "'%s' is not a verdict, such as ok, failed, timeout or denied",
                text);
}

#define EVENT_NAMES "job, decision, action, connection, network, limit or repair"

static int set_event(void *field, const char *text, struct error *error)
{
    static const char *const events[] = {"job",     "decision", "action", "connection",
                                         "network", "limit",    "repair"};
    for (size_t i = 0; i < ARRAY_LENGTH(events); i++) {
        *(const char **)field = events[i];
        if (strcasecmp(text, events[i]) == 0)
            return 0;
    }
    return fail(error, EINVAL, "'%s' is not an event: give " EVENT_NAMES, text);
}

static bool read_date(const char *text, int64_t *ns)
{
    struct tm parts = {0};
    double second = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest && *rest == ':')
        second = strtod(rest + 1, (char **)&rest);
    if (rest && *rest)
        rest = strptime(rest, "%z", &parts);
    if (!rest || *rest || !(second >= 0 && second < 61) || parts.tm_year < 70 ||
        parts.tm_year > 360)
        return false;
    long offset = parts.tm_gmtoff;
    int day = parts.tm_mday;
    *ns = (timegm(&parts) - offset) * NS_PER_SECOND + (int64_t)(second * 1000 + 0.001) * NS_PER_MS;
    return parts.tm_mday == day; /* timegm takes 31 February for a day in March */
}

static int set_time(void *field, const char *text, struct error *error)
{
    int64_t ns;
    if (parse_duration(text, &ns, error) == 0)
        ns = realtime_ns() - ns;
    else if (!read_date(text, &ns))
        return fail(error, EINVAL,
                    "'%s' is neither an age, such as 24h, nor a time such as 2031-01-31T09:30Z",
                    text);
    *(struct log_time *)field = log_time_of(MAX(ns, 0));
    return 0;
}

#define FIELD(name) offsetof(struct query, name)

static const struct setting settings[] = {
    {"tenant", 0, NULL, "NAME", "only this tenant's", set_text, FIELD(tenant)},
    {"verdict", 0, NULL, "VERDICT", "only jobs that ended so", set_verdict, FIELD(verdict)},
    {"event", 0, NULL, "EVENT", EVENT_NAMES, set_event, FIELD(event)},
    {"job", 0, NULL, "ID", "only the records of this job", set_text, FIELD(job_id)},
    {"since", 0, NULL, "TIME", "an age such as 24h, or a date and time (default zone: UTC)",
     set_time, FIELD(since)},
    {"until", 0, NULL, "TIME", "only before this time", set_time, FIELD(until)},
    {"json", 0, NULL, NULL, "print an array of the whole records", set_flag, FIELD(json)},
    {0},
};

static void query_free(struct query *query)
{
    free(query->tenant);
    free(query->job_id);
}

static const char *text_at(const json_t *record, const char *key)
{
    return json_string_value(json_object_get(record, key)) ?: "-";
}

static bool has(const json_t *record, const char *key, const char *wanted)
{
    return !wanted || strcmp(text_at(record, key), wanted) == 0;
}

static bool matches(const struct query *query, const json_t *record)
{
    const char *time = text_at(record, "time");
    return has(record, "tenant", query->tenant) && has(record, "verdict", query->verdict) &&
           has(record, "event", query->event) && has(record, "job_id", query->job_id) &&
           strcmp(time, query->since.text) >= 0 &&
           (!query->until.text[0] || strcmp(time, query->until.text) < 0);
}

/* Hashes and the like are left to --json. */
static void print_row(json_t *record)
{
    printf("%s  %-16s  %-10s  %-10s", escaped(text_at(record, "time")).text,
           escaped(text_at(record, "job_id")).text, escaped(text_at(record, "tenant")).text,
           escaped(text_at(record, "event")).text);
    static const char *const hidden[] = {"version", "time", "job_id", "tenant",
                                         "event",   "pid",  "seq",    "prev"};
    for (size_t i = 0; i < ARRAY_LENGTH(hidden); i++)
        json_object_del(record, hidden[i]);
    const char *key;
    json_t *value;
    json_object_foreach (record, key, value) {
        CLEANUP(bytes_free) struct bytes text = {0};
        if (!strstr(key, "hash") && !json_is_null(value) && json_append(&text, value) == 0)
            printf(" %s=%s", escaped(key).text,
                   escaped(json_string_value(value) ?: text.data).text);
    }
    putchar('\n');
}

static int print_matches(const struct query *query, struct log_reader *reader, struct error *error)
{
    size_t shown = 0;
    int status = 0;
    while (!ferror(stdout) && (status = log_reader_next(reader, error)) > 0) {
        json_auto_t *record = json_loadb(reader->line, reader->size, 0, NULL);
        if (!json_is_object(record)) {
            say("%s, line %lu: not a record; see `mayfly audit verify`", reader->name,
                reader->line_number);
        } else if (matches(query, record) && query->json) {
            fputs(shown++ ? ",\n " : "[", stdout);
            json_dumpf(record, stdout, JSON_ENSURE_ASCII);
        } else if (matches(query, record)) {
            print_row(record);
        }
    }
    if (query->json)
        puts(shown ? "]" : "[]");
    return status;
}

static int show(const struct invocation *invocation)
{
    struct error error;
    CLEANUP(query_free) struct query query = {0};
    const struct option_group groups[] = {{settings, &query}, {0}};
    int status = options_read(invocation, groups, NULL, &error);
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    CLEANUP(log_reader_close) struct log_reader reader = {0};
    if (log_reader_open(&reader, &invocation->places, &error) < 0 ||
        print_matches(&query, &reader, &error) < 0)
        return give_up(&error);
    return 0;
}

const struct command audit_show_command = {
    .name = "audit show",
    .summary = "Print the audit log's records, oldest first",
    .usage = "[OPTIONS]",
    .example = "  mayfly audit show --tenant acme --verdict timeout --since 24h\n",
    .run = show,
};
