/* What the checks of a policy's ceilings share. */
#pragma once

#include "mayfly/policy/policy.h"

/* A job before the ceilings of one file. */
struct ceiling_check {
    const struct policy_file *file;
    const struct ceilings *ceilings;
    struct job *job;
    struct plan *plan;
    struct result *result;
    bool is_systems;
};

static inline int ceiling_deny(const struct ceiling_check *check, const char *key,
                               const char *request, const char *ceiling)
{
    return result_fail(check->result, VERDICT_DENIED,
                       "the job asks for %s, and the tenant '%s' may have %s (\"%s\" in %s)",
                       request, job_tenant(check->job), ceiling, key, check->file->path);
}
