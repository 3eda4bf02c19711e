/* Questions to a loaded policy. */
#include "mayfly/policy/policy.h"

#include <string.h>
#include <sys/param.h>

#include "vmm/base/io.h"

#define DEFAULT_APPROVAL_TIMEOUT_NS (3600 * NS_PER_SECOND)

const char *policy_dedicated_to(const struct policy *policy)
{
    return policy->files[POLICY_SYSTEM].dedicated_to ?: policy->files[POLICY_USER].dedicated_to;
}

const struct ceilings *policy_file_ceilings(const struct policy_file *file, const char *tenant)
{
    const struct ceilings *others = NULL;
    for (size_t i = 0; i < file->tenant_count; i++) {
        if (strcmp(file->tenants[i].tenant, tenant ?: DEFAULT_TENANT) == 0)
            return &file->tenants[i];
        if (strcmp(file->tenants[i].tenant, OTHER_TENANTS) == 0)
            others = &file->tenants[i];
    }
    return others;
}

struct quotas policy_quotas(const struct policy *policy, const char *tenant)
{
    struct quotas min = NO_QUOTAS;
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct ceilings *ceilings = policy_file_ceilings(&policy->files[layer], tenant);
        if (!ceilings)
            continue;
        min.running = MIN(min.running, ceilings->quotas.running);
        min.execs = MIN(min.execs, ceilings->quotas.execs);
        min.queued = MIN(min.queued, ceilings->quotas.queued);
        min.sandboxes = MIN(min.sandboxes, ceilings->quotas.sandboxes);
        min.storage_bytes = MIN(min.storage_bytes, ceilings->quotas.storage_bytes);
    }
    return min;
}

uint64_t policy_ceiling_at(const struct policy *policy, const char *tenant, size_t offset)
{
    uint64_t min = NO_QUOTA;
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct ceilings *ceilings = policy_file_ceilings(&policy->files[layer], tenant);
        uint64_t ceiling = ceilings ? *(const uint64_t *)((const char *)ceilings + offset) : 0;
        min = MIN(min, ceiling ?: NO_QUOTA);
    }
    return min;
}

static bool is_within_ceilings(const struct policy *policy, const char *tenant, char *destination)
{
    const struct texts one = {&destination, 1};
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct ceilings *ceilings = policy_file_ceilings(&policy->files[layer], tenant);
        if (ceilings && ceilings->has_allow && destinations_first_outside(&ceilings->allow, &one))
            return false;
    }
    return true;
}

int policy_reachable(const struct policy *policy, const char *tenant, const struct texts *defaults,
                     struct texts *allow, struct error *error)
{
    for (int layer = 0; layer <= POLICY_LAYERS; layer++) {
        const struct ceilings *ceilings =
            layer < POLICY_LAYERS ? policy_file_ceilings(&policy->files[layer], tenant) : NULL;
        const struct texts *list = ceilings                 ? &ceilings->allow
                                   : layer == POLICY_LAYERS ? defaults
                                                            : NULL;
        for (size_t i = 0; list && i < list->count; i++)
            if (is_within_ceilings(policy, tenant, list->items[i]))
                TRY(set_destination(allow, list->items[i], error));
    }
    return 0;
}

int64_t policy_approval_timeout_ns(const struct policy *policy)
{
    const struct policy_file *system = &policy->files[POLICY_SYSTEM];
    int64_t users = policy->files[POLICY_USER].approval_timeout_ns;
    int64_t systems = system->approval_timeout_ns ?: DEFAULT_APPROVAL_TIMEOUT_NS;
    bool system_has_say = system->approval_timeout_ns || system->rule_count > 0;
    return !users ? systems : system_has_say ? MIN(users, systems) : users;
}

bool policy_has_rules(const struct policy *policy)
{
    return policy->files[POLICY_SYSTEM].rule_count + policy->files[POLICY_USER].rule_count > 0;
}
