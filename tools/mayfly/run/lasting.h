/* Sandboxes that stay up between jobs. To run a job in one, set the job's `sandbox` and call
 * job_run. snapshot_store.h lists snapshots.
 *
 * Every call blocks, and is safe from several threads and processes. A `job` here has no code or
 * command: it carries the tenant and the settings. Calls that take a result pass the front's policy
 * first, fail through the result, and leave it `ok` otherwise. A sandbox or snapshot that the
 * tenant does not have is -ENOENT. */
#pragma once

#include "mayfly/plan/timeouts.h"
#include "mayfly/run/run.h"

/* For a job that describes a new sandbox. */
static inline enum operation lasting_operation_of(const struct job *job)
{
    return job->sandbox ? OPERATION_FORK : OPERATION_CREATE;
}

/* Starts a sandbox, with the job's inputs in it: a fresh one, one from the snapshot `job->from`, or
 * a fork of `job->sandbox`. It outlives the caller. */
int lasting_create(const struct job *job, const struct timeouts *timeouts,
                   const struct job_front *front, struct sandbox_id *id, struct result *result);

/* Saves `job->sandbox`, which runs on. -EEXIST if the name is taken. */
int lasting_snapshot(const struct job *job, const char *name, const struct job_front *front,
                     struct result *result);

/* Copies the job's inputs into `job->sandbox`, as the job's user. */
int lasting_put(const struct job *job, const struct job_front *front, struct result *result);

/* Copies the file or folder at an absolute path of `job->sandbox` to `name` in the front's
 * `out_fd`, or in the result's files if that is -1. If the path is a link and `follows`, its target
 * is copied. */
int lasting_get(const struct job *job, const char *path, bool follows, const char *name,
                const struct job_front *front, struct result *result);

/* Returns 1 if the absolute path leads to a folder in `job->sandbox`, and 0 if not. */
int lasting_has_folder(const struct job *job, const char *path, const struct job_front *front,
                       struct result *result);

/* Returns once the sandbox is gone. Its running jobs end as `cancelled`. `actor` is as in
 * struct audit_subject. */
int lasting_remove(const struct places *places, const char *tenant, const char *actor,
                   const char *id, int cancel_fd, struct error *error);

/* Removes each of the subject's tenant's sandboxes that is not paused, and returns how many. */
int lasting_remove_running(const struct audit_subject *subject, int cancel_fd, struct error *error);

/* snapshot_remove, with its record. */
int lasting_remove_snapshot(const struct places *places, const char *tenant, const char *actor,
                            const char *name, struct error *error);

/* One sandbox as users see it, or NULL if memory ran out. record_find gives the record. */
json_t *lasting_describe(const struct record *record);

/* The same for a client of the service or of MCP, without what is the host's own business. */
json_t *lasting_describe_for_client(const struct record *record);

/* When its lifetime ends, on the wall clock, if it runs. */
int64_t lasting_end_ns(const struct record *record);

/* Appends the tenant's sandboxes that have those labels, oldest first. A NULL tenant is every
 * tenant.
 */
int lasting_list(const struct places *places, const char *tenant, const struct texts *labels,
                 json_t *array, struct error *error);

/* Removes the paused sandboxes that were to end with a creator that has ended. Returns how many. */
unsigned lasting_remove_orphans(const struct places *places);

/* Removes what killed keepers and snapshot writers left, and returns how many. */
unsigned lasting_collect_garbage(const struct places *places);
