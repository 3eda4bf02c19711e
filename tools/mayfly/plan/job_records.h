/* The records that every job leaves. */
#pragma once

#include "mayfly/audit/audit.h"
#include "mayfly/plan/plan.h"

/* The hashes and settings that say what a job is, or NULL if memory ran out. A plan that could not
 * be finished gives what it has. `policy_digest` may be empty. */
json_t *job_records_describe(const struct job *job, const struct plan *plan,
                             const char *policy_digest);

/* The decision to run it. Fails through `result`, and then the job must not run. */
int job_records_start(const struct audit_subject *subject, json_t *description,
                      struct result *result);

/* Its verdict, after any limit that it hit. A failure is noted in `result`, whose verdict stands.
 */
void job_records_end(const struct audit_subject *subject, json_t *description,
                     struct result *result);
