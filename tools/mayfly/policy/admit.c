#include "mayfly/policy/admit.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/job/mount.h"
#include "mayfly/network/network.h"
#include "mayfly/policy/bounds.h"
#include "vmm/base/io.h"

static int admit_by_binding(const struct policy_file *file, const char *tenant,
                            struct result *result)
{
    if (file->dedicated_to && strcmp(file->dedicated_to, tenant) != 0)
        return result_fail(
            result, VERDICT_DENIED,
            "this host is dedicated to the tenant '%s' (\"dedicated_to\" in %s), and "
            "the job's tenant is '%s': run it on another host",
            file->dedicated_to, file->path, tenant);
    return 0;
}

int policy_admit_tenant(const struct policy *policy, const struct job *job, const struct plan *plan,
                        struct result *result)
{
    for (int layer = 0; layer < POLICY_LAYERS; layer++)
        TRY(admit_by_binding(&policy->files[layer], job_tenant(job), result));
    if (plan->level->needs_dedicated_host && !policy_dedicated_to(policy))
        return result_fail(result, VERDICT_DENIED,
                           "isolation '%s' needs a host bound to the job's tenant, and this one is "
                           "bound to none: put \"dedicated_to\": \"%s\" in " SYSTEM_POLICY_PATH,
                           plan->level->name, job_tenant(job));
    return 0;
}

static bool policy_lists(const struct policy *policy, const struct job *job,
                         const struct destination *destination, bool by_name)
{
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct ceilings *ceilings = policy_file_ceilings(&policy->files[layer], job->tenant);
        if (ceilings &&
            (by_name ? destinations_name : destinations_cover)(&ceilings->allow, destination))
            return true;
    }
    return false;
}

/* A JSON job's author need not be the person who started its batch or service. */
static int admit_by_defaults(const struct policy *policy, const struct job *job,
                             const struct plan *plan, struct result *result)
{
    const struct isolation *min;
    TRY(result_blame(result, VERDICT_INVALID,
                     isolation_find(job->defaults->isolation, &min, &result->message)));
    if (isolation_is_weaker(plan->level, min))
        return result_fail(result, VERDICT_DENIED,
                           "the job asks for isolation '%s', which is weaker than the '%s' that "
                           "its batch or service was started with",
                           plan->level->name, min->name);
    const struct texts *allow = plan->allow;
    for (size_t i = 0; i < allow->count; i++) {
        struct destination asked;
        TRY(result_blame(result, VERDICT_INVALID,
                         destination_parse(&asked, allow->items[i], &result->message)));
        if (!destinations_cover(&job->defaults->allow, &asked) &&
            !policy_lists(policy, job, &asked, false))
            return result_fail(result, VERDICT_DENIED,
                               "the job asks to reach %s, which is neither an --allow of its batch "
                               "or service nor in the policy's \"allow\" for the tenant '%s'",
                               allow->items[i], job_tenant(job));
    }
    return 0;
}

/* Whether every list that bounds the job has the destination, and not only a `*` for any host. */
static bool is_named_by_all(const struct policy *policy, const struct job *job,
                            const struct destination *destination)
{
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct ceilings *ceilings = policy_file_ceilings(&policy->files[layer], job->tenant);
        if (ceilings && ceilings->has_allow && !destinations_name(&ceilings->allow, destination))
            return false;
    }
    return !job->defaults || destinations_name(&job->defaults->allow, destination) ||
           policy_lists(policy, job, destination, true);
}

/* Otherwise a tenant that may have `*:443` could name the host's own address, and so reach it. */
static int mark_public_only(const struct policy *policy, struct job *job, const struct plan *plan,
                            struct result *result)
{
    for (size_t i = 0; i < plan->allow->count; i++) {
        struct destination asked;
        TRY(result_blame(result, VERDICT_INVALID,
                         destination_parse(&asked, plan->allow->items[i], &result->message)));
        job->public_only.entries[i] = !is_named_by_all(policy, job, &asked);
        if (job->public_only.entries[i] && upstream_proxy_is_set(&job->upstream))
            return result_fail(
                result, VERDICT_DENIED,
                "the job asks to reach %s, which the policy allows only with a * for "
                "any host, and that does not hold through an upstream proxy",
                plan->allow->items[i]);
    }
    return 0;
}

static int admit_level(const struct ceiling_check *check, bool emulating)
{
    const struct isolation *min = check->ceilings->min_isolation;
    const struct isolation *level = check->plan->level;
    if (!min)
        return 0;
    char request[64], ceiling[64];
    snprintf(request, sizeof request, "isolation '%s'", level->name);
    snprintf(ceiling, sizeof ceiling, "nothing weaker than '%s'", min->name);
    if (isolation_is_weaker(level, min))
        return ceiling_deny(check, "min_isolation", request, ceiling);
    /* The user's word that the host is dedicated does not meet the system's demand for it. */
    if (min->needs_dedicated_host && !check->file->dedicated_to && check->is_systems)
        return ceiling_deny(check, "min_isolation", request,
                            "only a host that the same file binds, with \"dedicated_to\"");
    return emulating ? ceiling_deny(check, "min_isolation",
                                    "--emulate, which is no security boundary", ceiling)
                     : 0;
}

static int admit_destinations(const struct ceiling_check *check)
{
    const struct ceilings *ceilings = check->ceilings;
    if (!ceilings->has_allow)
        return 0;
    if (ceilings->allow.count == 0 && check->plan->has_network)
        return ceiling_deny(check, "allow", "the network", "none");
    const char *outside = destinations_first_outside(&ceilings->allow, check->plan->allow);
    return outside ? ceiling_deny(check, "allow", outside, "only the destinations listed") : 0;
}

static int guard_policy_file(const struct policy_file *file, const struct plan *plan,
                             struct result *result)
{
    for (size_t i = 0; file->path && i < plan->mounts->count; i++) {
        const struct mount mount = mount_of(plan->mounts->items[i]);
        if (mount.is_writable && mount_holds_way_to(&mount, file->path))
            return result_fail(
                result, VERDICT_DENIED,
                "a mount would let the job change the policy %s: share another folder", file->path);
    }
    return 0;
}

static int admit_mounts(const struct ceiling_check *check)
{
    const struct ceilings *ceilings = check->ceilings;
    const struct texts *mounts = check->plan->mounts;
    for (size_t i = check->job->engine_mounts; i < mounts->count; i++) {
        const struct mount mount = mount_of(mounts->items[i]);
        if (ceilings->has_mounts && !mount_is_granted(&mount, &ceilings->mounts))
            return ceiling_deny(check, "mounts", mounts->items[i], "only the folders listed");
        if (ceilings->max.read_only && mount.is_writable && !ceilings->has_mounts)
            return ceiling_deny(check, "read_only", mounts->items[i], "only read-only mounts");
    }
    return 0;
}

/* Mayfly can neither filter an engine's network, nor count what goes into a container's root. */
static int admit_container(const struct ceiling_check *check)
{
    const struct ceilings *ceilings = check->ceilings;
    const struct job *job = check->job;
    const char *network_key = ceilings->has_allow                 ? "allow"
                              : ceilings->max_traffic.connections ? "max_connections"
                              : ceilings->max_traffic.bytes       ? "max_transfer"
                                                                  : NULL;
    if (job->has_card && network_key)
        return ceiling_deny(check, network_key, "the engine's network, which Mayfly cannot limit",
                            "only --network none");
    for (size_t i = 0;
         i < job->mounts.count && (ceilings->max.read_only || ceilings->max.disk_bytes); i++) {
        const struct mount mount = mount_of(job->mounts.items[i]);
        if (mount.is_writable && (i < job->engine_mounts || strcmp(mount.guest.text, "/") == 0))
            return ceiling_deny(check, ceilings->max.read_only ? "read_only" : "max_disk",
                                job->mounts.items[i], "a container only with --read-only");
    }
    return 0;
}

int policy_admit(const struct policy *policy, struct job *job, const struct timeouts *timeouts,
                 struct plan *plan, struct result *result)
{
    TRY(policy_admit_tenant(policy, job, plan, result));
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct policy_file *file = &policy->files[layer];
        const struct ceilings *ceilings = policy_file_ceilings(file, job->tenant);
        TRY(guard_policy_file(file, plan, result));
        if (!ceilings)
            continue;
        const struct ceiling_check check = {file, ceilings, job,
                                            plan, result,   layer == POLICY_SYSTEM};
        TRY(admit_level(&check, policy->emulating || result->emulated));
        if (job_is_container(job))
            TRY(admit_container(&check));
        TRY(bounds_check(&check, timeouts));
        TRY(admit_destinations(&check));
        TRY(admit_mounts(&check));
        TRY(bounds_check_traffic(&check));
    }
    if (job->defaults)
        TRY(admit_by_defaults(policy, job, plan, result));
    TRY(mark_public_only(policy, job, plan, result));
    /* Only now, or what one file has lowered would be a request to the other. */
    policy_lower_defaults(policy, job, plan);
    return 0;
}
