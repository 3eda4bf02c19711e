/* How much disk a tenant may take: max_storage, or else a share of what is free. */
#pragma once

#include "mayfly/fronts/service/job_store.h"
#include "mayfly/fronts/service/service.h"
#include "mayfly/plan/plan.h"

/* Fails, with the reason, while the disk has nothing left above its reserve. */
int storage_check_disk(struct service *service, uint64_t more, struct error *error);

/* Refuses to store `more` bytes for the caller. -EDQUOT if erasing the tenant's own would help. */
int storage_check(struct request *request, uint64_t more);

/* Whether the tenant would be under its quota without `bytes` of what it has. */
bool storage_has_room_beside(struct service *service, const char *tenant, uint64_t bytes);

/* For after the caller's snapshots have changed. */
void storage_count_snapshots(struct request *request);

/* Notices the snapshots that commands have made or removed, as upkeep does every second. */
void storage_review(struct service *service);

/* The most that the result of this job could take. */
int64_t storage_max_result(const struct job *job, const struct plan *plan);

/* Room for a running job's largest result. All zeros is none. */
struct storage_promise {
    struct ledger *ledger;
    int64_t bytes;
};

/* These three are quick, and are called under the queue's lock. */
bool storage_lets_start(struct service *service, const struct stored_job *job);
void storage_promise(struct service *service, const struct stored_job *job,
                     struct storage_promise *promise);
void storage_release(struct storage_promise *promise);
