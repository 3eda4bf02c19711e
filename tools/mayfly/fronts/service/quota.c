#include "mayfly/fronts/service/quota.h"

#include <fcntl.h>
#include <string.h>

#include "mayfly/common/lock.h"
#include "mayfly/fronts/service/queue.h"
#include "mayfly/fronts/service/sandbox_index.h"
#include "mayfly/fronts/service/storage.h"
#include "mayfly/run/admission.h"
#include "mayfly/run/capacity.h"
#include "mayfly/run/lasting.h"
#include "mayfly/run/pause.h"
#include "mayfly/sandbox/origin.h"
#include "vmm/base/units.h"

/* No sandbox starts once less than this part of the host's memory is free. */
#define SHORTAGE_SHARE 16

static int count_sandboxes(struct service *service, const char *tenant,
                           struct sandbox_count *counted, struct error *error)
{
    TRY(sandbox_index_count(service->sandboxes, tenant, counted, error));
    for (const struct reservation *each = service->reservations; each; each = each->next) {
        counted->tenants_own += !tenant || strcmp(tenant, each->tenant) == 0;
        counted->count++;
        counted->memory_bytes += each->memory_bytes;
    }
    counted->memory_bytes /= service->options->overcommit;
    queue_set_sandboxes(service->queue, counted->count, counted->memory_bytes);
    return 0;
}

void quota_count_sandboxes(struct service *service)
{
    LOCKED(&service->reservation_lock);
    count_sandboxes(service, NULL, &(struct sandbox_count){0}, &(struct error){0});
}

/* Sandboxes that are overcommitted may use more than they count. */
static bool host_is_short(const struct service *service, uint64_t budget)
{
    AUTO_CLOSE int root = service->options->overcommit > 1 ? open("/", O_PATH | O_CLOEXEC) : -1;
    return root >= 0 && host_measure(root).free_bytes < budget / SHORTAGE_SHARE;
}

/* Room for one job stays free, since a job starts whenever no other runs. */
static bool has_memory(struct service *service, const struct sandbox_count *counted,
                       uint64_t memory_bytes)
{
    struct service_load load = queue_load(service->queue);
    uint64_t usual = limits_with_defaults(&service->options->defaults.limits, true).memory_bytes;
    uint64_t taken =
        MAX(load.memory_taken_bytes, counted->memory_bytes + MIN(usual, load.memory_bytes / 4));
    if (load.memory_taken_bytes == 0 && memory_bytes <= usual)
        return true;
    return memory_bytes <= load.memory_bytes && !host_is_short(service, load.memory_bytes) &&
           taken + memory_bytes / service->options->overcommit <= load.memory_bytes;
}

static bool is_resuming(const struct service *service, const char *id)
{
    for (const struct reservation *each = service->reservations; each; each = each->next)
        if (each->resumed_id && strcmp(each->resumed_id, id) == 0)
            return true;
    return false;
}

/* Enters a reservation that has its `tenant`, `resumed_id` and `memory_bytes`. */
static int reserve(struct reservation *reservation, struct service *service,
                   const struct policy *policy, struct problem *problem)
{
    uint64_t quota = policy_quotas(policy, reservation->tenant).sandboxes;
    struct sandbox_count counted;
    LOCKED(&service->reservation_lock);
    if (reservation->resumed_id && is_resuming(service, reservation->resumed_id))
        return -EWOULDBLOCK;
    TRY(count_sandboxes(service, reservation->tenant, &counted, &problem->words));
    if (counted.tenants_own >= quota) {
        problem_set(problem, PROBLEM_QUOTA_EXCEEDED,
                    "the tenant may have %ju sandboxes (max_sandboxes): remove or pause one",
                    (uintmax_t)quota);
        problem->quota = "max_sandboxes";
        return -EDQUOT;
    }
    if (!has_memory(service, &counted, reservation->memory_bytes)) {
        problem_set(problem, PROBLEM_QUOTA_EXCEEDED,
                    "the host has no room for a sandbox of %s: ask for less \"memory\", or remove "
                    "or pause a sandbox",
                    format_size(reservation->memory_bytes).text);
        problem->quota = "host_memory";
        return -EDQUOT;
    }
    reservation->service = service;
    reservation->next = service->reservations;
    service->reservations = reservation;
    queue_set_sandboxes(service->queue, counted.count + 1,
                        counted.memory_bytes +
                            reservation->memory_bytes / service->options->overcommit);
    return 0;
}

int quota_reserve_sandbox(struct reservation *reservation, struct request *request,
                          const struct job *job)
{
    struct service *service = request->service;
    if (service->draining)
        return refuse(request, PROBLEM_UNAVAILABLE,
                      "the service is stopping, and starts no sandbox");
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(service);
    reservation->tenant = request->caller.tenant;
    reservation->memory_bytes =
        admission_foresee_memory(lasting_operation_of(job), job, service->places, policy);
    return reserve(reservation, service, policy, &request->problem);
}

/* Another request may have resumed it meanwhile, and then the count was one too high. */
static bool is_still_paused(const struct places *places, const char *id)
{
    CLEANUP(record_free) struct record record = {0};
    return record_find(&record, places, NULL, id, &(struct error){0}) == 0 && record.is_paused;
}

/* Nobody can be refused when it pauses by itself, perhaps much larger. Its own size does not count,
 * or it could lock its owner out. */
static int check_room_to_pause(struct service *service, const struct record *record,
                               struct problem *problem)
{
    if (!timeouts_pause_by_themselves(&record->timeouts) ||
        storage_has_room_beside(service, record->setup.tenant, record->stored_bytes))
        return 0;
    problem_set(
        problem, PROBLEM_QUOTA_EXCEEDED,
        "the tenant is at its max_storage, and so it could not pause again: delete finished "
        "jobs, snapshots or other paused sandboxes");
    problem->quota = "max_storage";
    return -EDQUOT;
}

int quota_resume_sandbox(const struct plan *plan, bool cold, const struct job_front *front,
                         struct result *result)
{
    const struct record *record = &plan->origin->record;
    CLEANUP(quota_release)
    struct reservation reservation = {.tenant = record->setup.tenant,
                                      .resumed_id = record->id.text,
                                      .memory_bytes = record->setup.limits.memory_bytes};
    struct problem problem = {0};
    int status = reserve(&reservation, front->resume_context, front->policy, &problem)
                     ?: check_room_to_pause(front->resume_context, record, &problem);
    /* The keeper goes on whatever the client does, so the reservation must last as long. */
    struct job_front steady = *front;
    steady.cancel_fd = -1;
    if (status == 0)
        return lasting_resume_admitted(plan, cold, &steady, result);
    if (status == -EWOULDBLOCK || !is_still_paused(front->places, record->id.text))
        return -EWOULDBLOCK;
    result_fail(result, problem.quota ? VERDICT_DENIED : VERDICT_ERROR,
                "the sandbox is paused, and cannot resume: %s", problem_message(&problem).text);
    result->quota = problem.quota;
    return status;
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
