#include "mayfly/fronts/service/admission.h"

#include <string.h>

#include "mayfly/common/lock.h"
#include "mayfly/fronts/service/queue.h"
#include "mayfly/sandbox/record.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/units.h"

struct sandbox_count {
    const char *tenant; /* or NULL */
    uint64_t tenants_own;
    uint64_t count;
    uint64_t memory_bytes;
};

static void count(struct sandbox_count *census, const char *tenant, uint64_t memory_bytes)
{
    census->tenants_own += census->tenant && strcmp(census->tenant, tenant) == 0;
    census->count++;
    census->memory_bytes += memory_bytes;
}

static int count_record(const struct record *record, void *census)
{
    count(census, record->setup.tenant,
          limits_with_defaults(&record->setup.limits, false).memory_bytes);
    return 0;
}

/* From the records, since sandboxes also end by themselves, and `mayfly create` makes them too. */
static int take_census(struct service *service, struct sandbox_count *census, struct error *error)
{
    TRY(record_each(service->places, NULL, count_record, census, error));
    for (const struct admission *each = service->admissions; each; each = each->next)
        count(census, each->tenant, each->memory_bytes);
    queue_set_sandboxes(service->queue, census->count, census->memory_bytes);
    return 0;
}

void admission_settle_sandboxes(struct service *service)
{
    LOCKED(&service->admission_lock);
    take_census(service, &(struct sandbox_count){0}, &(struct error){0});
}

/* Room for one job stays free, since a job starts whenever no other runs. */
static int check_memory(struct request *request, const struct sandbox_count *census,
                        uint64_t memory_bytes)
{
    struct service *service = request->service;
    struct service_load load = queue_load(service->queue);
    uint64_t usual = limits_with_defaults(&service->options->defaults.limits, true).memory_bytes;
    uint64_t taken =
        MAX(load.memory_taken_bytes, census->memory_bytes + MIN(usual, load.memory_bytes / 4));
    if (taken + memory_bytes <= load.memory_bytes ||
        (load.memory_taken_bytes == 0 && memory_bytes <= usual))
        return 0;
    return refuse(
        request, PROBLEM_QUOTA_EXCEEDED,
        "the host has no room for a sandbox of %s: ask for less \"memory\", or remove a sandbox",
        format_size(memory_bytes).text);
}

static uint64_t memory_for(const struct request *request, const struct policy *policy,
                           const struct limits *limits)
{
    uint64_t bytes = limits_with_defaults(limits, false).memory_bytes;
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct ceilings *ceilings =
            policy_file_ceilings(&policy->files[layer], request->caller.tenant);
        if (ceilings && ceilings->max.memory_bytes)
            bytes = MIN(bytes, ceilings->max.memory_bytes);
    }
    return bytes;
}

int admission_for_sandbox(struct admission *admission, struct request *request,
                          const struct limits *limits)
{
    struct service *service = request->service;
    const char *tenant = request->caller.tenant;
    if (service->draining)
        return refuse(request, PROBLEM_UNAVAILABLE,
                      "the service is stopping, and starts no sandbox");
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(service);
    uint64_t quota = policy_quotas(policy, tenant).sandboxes;
    uint64_t memory_bytes = memory_for(request, policy, limits);
    struct sandbox_count census = {.tenant = tenant};
    LOCKED(&service->admission_lock);
    TRY(take_census(service, &census, &request->problem.words));
    if (census.tenants_own >= quota)
        return refuse(request, PROBLEM_QUOTA_EXCEEDED,
                      "the tenant may have %ju sandboxes (max_sandboxes): remove one",
                      (uintmax_t)quota);
    TRY(check_memory(request, &census, memory_bytes));
    *admission = (struct admission){service, service->admissions, tenant, memory_bytes};
    service->admissions = admission;
    queue_set_sandboxes(service->queue, census.count + 1, census.memory_bytes + memory_bytes);
    return 0;
}

void admission_end(struct admission *admission)
{
    struct service *service = TAKE(admission->service);
    if (!service)
        return;
    LOCKED(&service->admission_lock);
    struct admission **place = &service->admissions;
    while (*place != admission)
        place = &(*place)->next;
    *place = admission->next;
}

int admission_check_storage(struct request *request, uint64_t more)
{
    struct service *service = request->service;
    const char *tenant = request->caller.tenant;
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(service);
    uint64_t quota = policy_quotas(policy, tenant).storage_bytes;
    if (quota == NO_QUOTA)
        return 0;
    json_auto_t *snapshots = json_array();
    TRY(snapshot_list(service->places, tenant, snapshots, &request->problem.words));
    int64_t used = job_store_size(service->store, tenant, &request->problem.words);
    TRY(used);
    for (size_t i = 0; i < json_array_size(snapshots); i++)
        used += json_integer_value(json_object_get(json_array_get(snapshots, i), "size_bytes"));
    if ((uint64_t)used + MAX(more, 1) <= quota)
        return 0;
    return refuse(
        request, PROBLEM_QUOTA_EXCEEDED,
        "the tenant may store %s (max_storage), and has %s: delete finished jobs or snapshots",
        format_size(quota).text, format_size((uint64_t)used).text);
}
