/* Keeps jobs that never started in the queue for as long as the host is at fault. Both calls are
 * for a job's worker. If one returns true, it has passed the job back to the queue. */
#pragma once

#include "mayfly/fronts/service/queue.h"

/* Before a try. */
bool host_fault_persists(struct service *service, struct live_job *live);

/* After a try. With false, its result stands. */
bool host_fault_defer(struct service *service, struct live_job *live, const struct job *job,
                      const struct result *result);
