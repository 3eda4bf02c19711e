#include "mayfly/fronts/service/quota.h"

#include <string.h>

#include "mayfly/common/lock.h"
#include "mayfly/fronts/service/queue.h"
#include "mayfly/fronts/service/sandbox_index.h"
#include "mayfly/run/admission.h"
#include "mayfly/run/lasting.h"
#include "vmm/base/units.h"

static int count_sandboxes(struct service *service, const char *tenant,
                           struct sandbox_count *counted, struct error *error)
{
    TRY(sandbox_index_count(service->sandboxes, tenant, counted, error));
    for (const struct reservation *each = service->reservations; each; each = each->next) {
        counted->tenants_own += !tenant || strcmp(tenant, each->tenant) == 0;
        counted->count++;
        counted->memory_bytes += each->memory_bytes;
    }
    queue_set_sandboxes(service->queue, counted->count, counted->memory_bytes);
    return 0;
}

void quota_count_sandboxes(struct service *service)
{
    LOCKED(&service->reservation_lock);
    count_sandboxes(service, NULL, &(struct sandbox_count){0}, &(struct error){0});
}

/* Room for one job stays free, since a job starts whenever no other runs. */
static int check_memory(struct request *request, const struct sandbox_count *counted,
                        uint64_t memory_bytes)
{
    struct service *service = request->service;
    struct service_load load = queue_load(service->queue);
    uint64_t usual = limits_with_defaults(&service->options->defaults.limits, true).memory_bytes;
    uint64_t taken =
        MAX(load.memory_taken_bytes, counted->memory_bytes + MIN(usual, load.memory_bytes / 4));
    if (taken + memory_bytes <= load.memory_bytes ||
        (load.memory_taken_bytes == 0 && memory_bytes <= usual))
        return 0;
    return refuse_quota(
        request, "host_memory",
        "the host has no room for a sandbox of %s: ask for less \"memory\", or remove a sandbox",
        format_size(memory_bytes).text);
}

int quota_reserve_sandbox(struct reservation *reservation, struct request *request,
                          const struct job *job)
{
    struct service *service = request->service;
    const char *tenant = request->caller.tenant;
    if (service->draining)
        return refuse(request, PROBLEM_UNAVAILABLE,
                      "the service is stopping, and starts no sandbox");
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(service);
    uint64_t quota = policy_quotas(policy, tenant).sandboxes;
    uint64_t memory_bytes =
        admission_foresee_memory(lasting_operation_of(job), job, service->places, policy);
    struct sandbox_count counted;
    LOCKED(&service->reservation_lock);
    TRY(count_sandboxes(service, tenant, &counted, &request->problem.words));
    if (counted.tenants_own >= quota)
        return refuse_quota(request, "max_sandboxes",
                            "the tenant may have %ju sandboxes (max_sandboxes): remove one",
                            (uintmax_t)quota);
    TRY(check_memory(request, &counted, memory_bytes));
    *reservation = (struct reservation){service, service->reservations, tenant, memory_bytes};
    service->reservations = reservation;
    queue_set_sandboxes(service->queue, counted.count + 1, counted.memory_bytes + memory_bytes);
    return 0;
}

void quota_release(struct reservation *reservation)
{
    struct service *service = TAKE(reservation->service);
    if (!service)
        return;
    LOCKED(&service->reservation_lock);
    struct reservation **place = &service->reservations;
    while (*place != reservation)
        place = &(*place)->next;
    *place = reservation->next;
}
