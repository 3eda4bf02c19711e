/* Quotas and the host's memory, for what lasts: sandboxes and snapshots. jobs.h covers jobs. */
#pragma once

#include "mayfly/fronts/service/request.h"
#include "mayfly/job/limits.h"

/* Room that is set aside while something is being made. Starts as all zeros. */
struct admission {
    struct service *service;
    struct admission *next;
    const char *tenant;
    uint64_t memory_bytes;
};

/* For one more sandbox of the caller's, with these limits (0 for a default). */
int admission_for_sandbox(struct admission *admission, struct request *request,
                          const struct limits *limits);

/* Once the sandbox exists, or has failed to. For CLEANUP. */
void admission_end(struct admission *admission);

/* Refuses a caller whose snapshots and stored jobs, with `more` bytes, pass its quota. */
int admission_check_storage(struct request *request, uint64_t more);

/* Counts the sandboxes again, as upkeep does every second. */
void admission_settle_sandboxes(struct service *service);
