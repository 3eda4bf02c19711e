/* Quotas and the host's memory, for lasting sandboxes. jobs.h covers jobs, and storage.h the disk.
 */
#pragma once

#include "mayfly/fronts/service/request.h"
#include "mayfly/job/job.h"
#include "mayfly/plan/plan.h"
#include "mayfly/run/front.h"

/* Room that is set aside while something is being made. Starts as all zeros. */
struct reservation {
    struct service *service;
    struct reservation *next;
    const char *tenant;
    const char *resumed_id; /* or NULL */
    uint64_t memory_bytes;
};

/* For one more sandbox of the caller's, as lasting_create would make it from `job`. */
int quota_reserve_sandbox(struct reservation *reservation, struct request *request,
                          const struct job *job);

/* The `resume` of the service's struct job_front. */
int quota_resume_sandbox(const struct plan *plan, bool cold, const struct job_front *front,
                         struct result *result);

/* Once the sandbox exists, or has failed to. For CLEANUP. */
void quota_release(struct reservation *reservation);

/* Counts the sandboxes again, as upkeep does every second. */
void quota_count_sandboxes(struct service *service);
