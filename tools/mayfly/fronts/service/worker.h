/* Takes a job from the database to its result. */
#pragma once

#include "mayfly/fronts/service/queue.h"
#include "mayfly/job/job_json.h"

/* Fills an empty job from its JSON, the service's defaults and what is stored about it. Both it and
 * `label` must be freed, even if this fails. `room` is as for job_from_text. */
int worker_read_job(const struct service *service, const struct stored_job *stored,
                    const struct bytes *text, const struct blob_room *room, struct job *job,
                    struct job_label *label, struct error *error);

job_worker worker_run;

/* The same on the caller's thread, for a job that it holds and that this policy denies or holds. */
void worker_run_under(struct service *service, struct live_job *job, const struct policy *policy);

/* Queues what an earlier daemon left unfinished, by the rules in docs/tenants.md. */
int worker_recover(struct service *service, struct error *error);
