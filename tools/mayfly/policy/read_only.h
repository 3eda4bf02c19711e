/* The agent copies files in as root, past a job's read-only mounts. So where `read_only` is imposed
 * on a job's author, by a policy or a front, the host keeps the job's files to /job and /tmp. */
#pragma once

#include "mayfly/policy/policy.h"

/* Fails through `result` for a file that would go elsewhere. Otherwise, if `read_only` is imposed,
 * `*confined` gets copies of the job's inputs that the agent will take through no link. They borrow
 * from the job, so the caller frees only the array. */
int read_only_confine(const struct policy *policy, bool front_imposes, const struct job *job,
                      struct listed_file **confined, struct result *result);
