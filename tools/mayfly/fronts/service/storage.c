#include "mayfly/fronts/service/storage.h"

#include "mayfly/common/lock.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/units.h"

/* Output is stored as it is, as JSON text in which a byte may take six, and perhaps as base64. */
#define STORED_PER_OUTPUT_BYTE 9
#define STORED_PER_FILE_BYTE 2
#define STORED_PER_CASE KIB

static uint64_t chosen_quota(struct service *service, const char *tenant)
{
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(service);
    return policy_quotas(policy, tenant).storage_bytes;
}

static uint64_t used_by(const struct ledger *ledger)
{
    int64_t bytes = ledger->job_bytes + ledger->snapshot_bytes + ledger->paused_bytes;
    return (uint64_t)MAX(bytes, 0);
}

/* Half of what the tenant could reach, so that it leaves the others as much as it takes. */
static uint64_t default_quota(struct service *service, uint64_t used)
{
    return (used + store_room(service->store)) / 2;
}

int storage_check_disk(struct service *service, uint64_t more, struct error *error)
{
    if (store_room(service->store) > more)
        return 0;
    return fail(
        error, ENOSPC,
        "the service's disk is full: delete finished jobs or snapshots, or make room on it");
}

static void count_snapshots(struct service *service, struct ledger *ledger, bool have_changed)
{
    struct timespec changed = snapshot_last_change(service->places, ledger->tenant);
    if (!have_changed && changed.tv_sec == ledger->snapshots_changed.tv_sec &&
        changed.tv_nsec == ledger->snapshots_changed.tv_nsec)
        return;
    ledger->snapshots_changed = changed;
    ledger->snapshot_bytes = (int64_t)snapshot_total_bytes(service->places, ledger->tenant);
}

static struct ledger *open_ledger(struct request *request, bool snapshots_have_changed)
{
    struct ledger *ledger = ledger_of(&request->service->store->ledgers, request->caller.tenant);
    if (!ledger)
        return NULL;
    LOCKED(&ledger->turns[TURN_COUNT_SNAPSHOTS]);
    count_snapshots(request->service, ledger, snapshots_have_changed);
    return ledger;
}

void storage_count_snapshots(struct request *request)
{
    open_ledger(request, true);
}

void storage_review(struct service *service)
{
    for (struct ledger *each = service->store->ledgers.newest; each; each = each->next) {
        if (each->request_bytes <= 0 || pthread_mutex_trylock(&each->turns[TURN_COUNT_SNAPSHOTS]))
            continue;
        count_snapshots(service, each, false);
        pthread_mutex_unlock(&each->turns[TURN_COUNT_SNAPSHOTS]);
    }
}

int storage_check(struct request *request, uint64_t more)
{
    struct service *service = request->service;
    TRY(problem_blame(&request->problem, PROBLEM_UNAVAILABLE,
                      storage_check_disk(service, more, &request->problem.words)));
    const struct ledger *ledger = open_ledger(request, false);
    if (!ledger)
        return -ENOMEM;
    uint64_t used = used_by(ledger), chosen = chosen_quota(service, ledger->tenant);
    uint64_t quota = chosen != NO_QUOTA ? chosen : default_quota(service, used);
    if (used + MAX(more, 1) <= quota)
        return 0;
    int status =
        refuse_quota(request, "max_storage", "the tenant may store %s (%s), and has %s: %s",
                     format_size(quota).text,
                     chosen != NO_QUOTA ? "max_storage"
                                        : "with no max_storage, half of the disk within its reach",
                     format_size(used).text,
                     more > quota ? "this is larger than all of that"
                                  : "delete finished jobs, snapshots or paused sandboxes");
    return more > quota ? -EFBIG : status;
}

bool storage_has_room_beside(struct service *service, const char *tenant, uint64_t bytes)
{
    const struct ledger *ledger = ledger_of(&service->store->ledgers, tenant);
    uint64_t used = ledger ? used_by(ledger) : 0, chosen = chosen_quota(service, tenant);
    return used - MIN(used, bytes) < (chosen != NO_QUOTA ? chosen : default_quota(service, used));
}

int64_t storage_max_result(const struct job *job, const struct plan *plan)
{
    const struct limits *limits = &plan->task.limits;
    uint64_t stream = limits->output_bytes + plan->compile.limits.output_bytes;
    uint64_t cell = job->keep ? limits_bytes_out(limits, true) : 0;
    return (int64_t)((stream + cell) * 2 * STORED_PER_OUTPUT_BYTE +
                     limits_bytes_out(limits, true) * STORED_PER_FILE_BYTE +
                     job->cases.count * STORED_PER_CASE);
}

/* A job from the first release has no figure, and so runs alone if its tenant has max_storage. */
static int64_t promise_for(const struct stored_job *job)
{
    return job->max_result_bytes ?: (int64_t)(1024 * GIB);
}

bool storage_lets_start(struct service *service, const struct stored_job *job)
{
    const struct ledger *ledger = ledger_of(&service->store->ledgers, job->tenant);
    if (!ledger || store_room(service->store) == 0)
        return false;
    uint64_t used = used_by(ledger), quota = chosen_quota(service, job->tenant);
    /* Waiting would never end if there were nothing to erase but the jobs that wait. */
    bool has_only_requests = used <= (uint64_t)ledger->request_bytes;
    if (quota == NO_QUOTA)
        return used < default_quota(service, used) || has_only_requests;
    if (ledger->promised_bytes == 0)
        return used < quota || has_only_requests;
    return used + (uint64_t)(ledger->promised_bytes + promise_for(job)) <= quota;
}

void storage_promise(struct service *service, const struct stored_job *job,
                     struct storage_promise *promise)
{
    *promise = (struct storage_promise){ledger_of(&service->store->ledgers, job->tenant),
                                        promise_for(job)};
    if (promise->ledger)
        promise->ledger->promised_bytes += promise->bytes;
}

void storage_release(struct storage_promise *promise)
{
    struct ledger *ledger = TAKE(promise->ledger);
    if (ledger)
        ledger->promised_bytes -= promise->bytes;
}
