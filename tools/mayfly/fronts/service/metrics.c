#include "mayfly/fronts/service/metrics.h"

#include <inttypes.h>

#include "mayfly/common/version.h"
#include "mayfly/fronts/service/notices.h"
#include "mayfly/fronts/service/sandbox_index.h"
#include "mayfly/fronts/service/service.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/io.h"

/* A name and the lines that go under it. */
struct metric_family {
    FILE *to;
    const char *name;
};

static struct metric_family begin(FILE *to, const char *type, const char *name, const char *help)
{
    fprintf(to, "# HELP mayfly_%s %s\n# TYPE mayfly_%s %s\n", name, help, name, type);
    return (struct metric_family){to, name};
}

static void add(struct metric_family family, const char *label, const char *value, uint64_t count)
{
    fprintf(family.to, "mayfly_%s{%s=\"", family.name, label);
    for (; *value; value++) {
        if (*value == '"' || *value == '\\' || *value == '\n')
            fputc('\\', family.to);
        fputc(*value == '\n' ? 'n' : *value, family.to);
    }
    fprintf(family.to, "\"} %" PRIu64 "\n", count);
}

static void write_one(FILE *to, const char *type, const char *name, const char *help,
                      uint64_t value)
{
    begin(to, type, name, help);
    fprintf(to, "mayfly_%s %" PRIu64 "\n", name, value);
}

static void write_histogram(FILE *to, const char *name, const char *help,
                            const struct histogram *histogram)
{
    begin(to, "histogram", name, help);
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        char bound[32] = "+Inf";
        if (i < HISTOGRAM_BOUNDS)
            snprintf(bound, sizeof bound, "%g", (double)histogram_bounds_ns[i] / NS_PER_SECOND);
        count += histogram->counts[i];
        fprintf(to, "mayfly_%s_bucket{le=\"%s\"} %" PRIu64 "\n", name, bound, count);
    }
    fprintf(to, "mayfly_%s_sum %.6f\nmayfly_%s_count %" PRIu64 "\n", name,
            (double)histogram->sum_ns / NS_PER_SECOND, name, count);
}

static void write_load(FILE *to, struct service *service)
{
    const struct service_load load = service_load(service);
    struct metric_family jobs = begin(to, "gauge", "jobs", "Jobs that are not done.");
    add(jobs, "state", "pending_approval", load.pending_approval);
    add(jobs, "state", "queued", load.queued);
    add(jobs, "state", "running", load.running);
    write_one(to, "gauge", "slots", "Jobs that may run at once.", load.slots);
    write_one(to, "gauge", "ready_sandboxes", "Started sandboxes that wait for a job.", load.ready);
    write_one(to, "gauge", "memory_budget_bytes", "What jobs and sandboxes may take in all.",
              load.memory_bytes);
    write_one(to, "gauge", "memory_reserved_bytes", "What is set aside for jobs and sandboxes.",
              load.memory_taken_bytes);
    write_one(to, "gauge", "draining", "1 once the service has been told to stop.",
              service->draining);
    write_one(to, "gauge", "start_time_seconds", "When the service started, in Unix time.",
              (uint64_t)(service->started_ns / NS_PER_SECOND));
}

static void write_jobs(FILE *to, const struct counters *counters)
{
    write_one(to, "counter", "jobs_accepted_total", "Jobs taken in.", counters->jobs_accepted);
    write_one(to, "counter", "jobs_deferred_total", "Starts that a fault of the host put off.",
              counters->jobs_deferred);
    struct metric_family done = begin(to, "counter", "jobs_done_total", "Jobs that have ended.");
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        add(done, "verdict", verdict_name(verdict), counters->jobs_done[verdict]);
    write_histogram(to, "job_queue_seconds", "From being queued to starting.",
                    &counters->queue_time);
    write_histogram(to, "job_run_seconds", "From starting to the result.", &counters->run_time);
}

static void write_requests(FILE *to, const struct counters *counters)
{
    write_one(to, "gauge", "http_connections", "Open connections.", counters->connections);
    write_one(to, "counter", "http_hang_ups_total", "Clients that left before their job was done.",
              counters->hang_ups);
    struct metric_family responses =
        begin(to, "counter", "http_responses_total", "Responses sent.");
    for (int digit = 2; digit <= 5; digit++)
        add(responses, "status", (char[]){(char)('0' + digit), 'x', 'x', 0},
            counters->responses[digit]);
    struct metric_family errors =
        begin(to, "counter", "http_errors_total", "Requests that were refused.");
    for (enum problem_kind kind = 0; kind < PROBLEM_KINDS; kind++)
        add(errors, "code", problem_code(kind), counters->problems[kind]);
}

void metrics_write_host(FILE *to, struct service *service)
{
    const struct counters *counters = &service->counters;
    write_load(to, service);
    write_jobs(to, counters);
    write_requests(to, counters);
    struct notice_counts notices = notices_count(service);
    write_one(to, "counter", "jobs_held_total", "Requests for approval.", notices.held);
    write_one(to, "counter", "notify_failures_total", "Posts to the webhook that failed.",
              notices.failed_posts);
    write_one(to, "counter", "policy_reloads_total", "Times the policy was read again.",
              counters->policy_reloads);
    write_one(to, "counter", "policy_reload_failures_total",
              "Times that left the old one in force.", counters->policy_reload_failures);
}

static uint64_t sum_of(const json_t *objects, const char *key)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < json_array_size(objects); i++)
        sum += (uint64_t)json_integer_value(json_object_get(json_array_get(objects, i), key));
    return sum;
}

int metrics_write_tenant(FILE *to, struct service *service, const char *tenant, struct error *error)
{
    json_auto_t *snapshots = json_array();
    struct sandbox_count sandboxes;
    TRY(sandbox_index_count(service->sandboxes, tenant, &sandboxes, error));
    TRY(snapshot_list(service->places, tenant, snapshots, error));
    add(begin(to, "gauge", "build_info", "Always 1."), "version", MAYFLY_VERSION, 1);
    write_one(to, "gauge", "sandboxes", "Lasting sandboxes.", sandboxes.tenants_own);
    write_one(to, "gauge", "snapshots", "Saved sandboxes.", json_array_size(snapshots));
    write_one(to, "gauge", "snapshot_bytes", "The disk that they take.",
              sum_of(snapshots, "size_bytes"));
    return 0;
}
