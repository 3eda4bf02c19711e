#include "mayfly/policy/admit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "mayfly/job/mount.h"
#include "mayfly/network/network.h"
#include "mayfly/sandbox/origin.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* A job before the ceilings of one file. */
struct ceiling_check {
    const struct policy_file *file;
    const struct ceilings *ceilings;
    struct job *job;
    struct plan *plan;
    struct result *result;
    bool is_systems;
};

static const char *tenant_of(const struct job *job)
{
    return job->tenant ?: DEFAULT_TENANT;
}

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
        TRY(admit_by_binding(&policy->files[layer], tenant_of(job), result));
    if (plan->level->needs_dedicated_host && !policy_dedicated_to(policy))
        return result_fail(result, VERDICT_DENIED,
                           "isolation '%s' needs a host bound to the job's tenant, and this one is "
                           "bound to none: put \"dedicated_to\": \"%s\" in " SYSTEM_POLICY_PATH,
                           plan->level->name, tenant_of(job));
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
                               allow->items[i], tenant_of(job));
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

static int deny(const struct ceiling_check *check, const char *key, const char *request,
                const char *ceiling)
{
    return result_fail(check->result, VERDICT_DENIED,
                       "the job asks for %s, and the tenant '%s' may have %s (\"%s\" in %s)",
                       request, tenant_of(check->job), ceiling, key, check->file->path);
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
        return deny(check, "min_isolation", request, ceiling);
    /* The user's word that the host is dedicated does not meet the system's demand for it. */
    if (min->needs_dedicated_host && !check->file->dedicated_to && check->is_systems)
        return deny(check, "min_isolation", request,
                    "only a host that the same file binds, with \"dedicated_to\"");
    return emulating
               ? deny(check, "min_isolation", "--emulate, which is no security boundary", ceiling)
               : 0;
}

static int admit_destinations(const struct ceiling_check *check)
{
    const struct ceilings *ceilings = check->ceilings;
    if (!ceilings->has_allow)
        return 0;
    if (ceilings->allow.count == 0 && check->plan->has_network)
        return deny(check, "allow", "the network", "none");
    const char *outside = destinations_first_outside(&ceilings->allow, check->plan->allow);
    return outside ? deny(check, "allow", outside, "only the destinations listed") : 0;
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
            return deny(check, "mounts", mounts->items[i], "only the folders listed");
        if (ceilings->max.read_only && mount.is_writable && !ceilings->has_mounts)
            return deny(check, "read_only", mounts->items[i], "only read-only mounts");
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
        return deny(check, network_key, "the engine's network, which Mayfly cannot limit",
                    "only --network none");
    for (size_t i = 0;
         i < job->mounts.count && (ceilings->max.read_only || ceilings->max.disk_bytes); i++) {
        const struct mount mount = mount_of(job->mounts.items[i]);
        if (mount.is_writable && (i < job->engine_mounts || strcmp(mount.guest.text, "/") == 0))
            return deny(check, ceilings->max.read_only ? "read_only" : "max_disk",
                        job->mounts.items[i], "a container only with --read-only");
    }
    return 0;
}

static struct unit_text format_count(uint64_t count)
{
    struct unit_text text;
    snprintf(text.text, sizeof text.text, "%" PRIu64, count);
    return text;
}

static struct unit_text format_time(uint64_t ns)
{
    return format_duration((int64_t)ns);
}

#define LIMIT(name) offsetof(struct limits, name)

/* Each is 64 bits wide, and never negative. */
static const struct bound {
    const char *key; /* in a policy */
    const char *option;
    struct unit_text (*format)(uint64_t value);
    size_t offset;
    bool is_of_sandbox; /* fixed when it starts, and not one that every level can enforce */
} bounds[] = {
    {"max_memory", "--memory", format_size, LIMIT(memory_bytes), true},
    {"max_cpus", "--cpus", format_count, LIMIT(cpus), true},
    {"max_disk", "--disk", format_size, LIMIT(disk_bytes), true},
    {"max_timeout", "--timeout", format_time, LIMIT(timeout_ns), false},
    {"max_cpu_time", "--cpu-time", format_time, LIMIT(cpu_time_ns), false},
    {"max_pids", "--pids", format_count, LIMIT(pids), false},
    {"max_output", "--max-output", format_size, LIMIT(output_bytes), false},
    {0},
};

static uint64_t *field_of(const struct limits *limits, const struct bound *bound)
{
    return (uint64_t *)((char *)limits + bound->offset);
}

static int check_max(const struct ceiling_check *check, const struct bound *bound,
                     const char *request_name, uint64_t asked, uint64_t max)
{
    if (!max || asked <= max)
        return 0;
    char request[96], ceiling[64];
    snprintf(request, sizeof request, "%s %s", request_name, bound->format(asked).text);
    snprintf(ceiling, sizeof ceiling, "at most %s", bound->format(max).text);
    return deny(check, bound->key, request, ceiling);
}

static int check_bound(const struct ceiling_check *check, const struct bound *bound,
                       const char *request_name, uint64_t asked)
{
    return check_max(check, bound, request_name, asked, *field_of(&check->ceilings->max, bound));
}

static int check_traffic(const struct ceiling_check *check)
{
    const struct job *job = check->job;
    const struct network_caps *max = &check->ceilings->max_traffic;
    if (!check->plan->has_network)
        return 0;
    struct network_caps asked =
        check->plan->opens_network ? job->network_caps : policy_traffic_caps(job, check->plan);
    TRY(check_max(check, &(struct bound){"max_connections", .format = format_count},
                  "--max-connections", asked.connections, max->connections));
    return check_max(check, &(struct bound){"max_transfer", .format = format_size},
                     "--max-transfer", asked.bytes, max->bytes);
}

static int check_bounds(const struct ceiling_check *check)
{
    const struct job *job = check->job;
    const struct origin *origin = check->plan->origin;
    for (const struct bound *bound = bounds; bound->key; bound++) {
        TRY(check_bound(check, bound, bound->option, *field_of(&job->limits, bound)));
        if (bound->offset == LIMIT(timeout_ns)) {
            TRY(check_bound(check, bound, "--compile-timeout", (uint64_t)job->compile_timeout_ns));
            TRY(check_bound(check, bound, "a case's timeout of",
                            (uint64_t)cases_longest_timeout_ns(&job->cases)));
        }
        char inherited[64];
        snprintf(inherited, sizeof inherited, "a sandbox created with %s", bound->option);
        if (origin && bound->is_of_sandbox)
            TRY(check_bound(check, bound, inherited,
                            *field_of(&origin->record.setup.limits, bound)));
    }
    const struct limits *max = &check->ceilings->max;
    if (max->read_only && origin && !origin->record.setup.limits.read_only)
        return deny(check, "read_only", "a sandbox that can be written", "only --read-only");
    if (max->cpu_time_ns && job->detach && !job->limits.cpu_time_ns)
        return deny(check, "max_cpu_time", "--detach with no --cpu-time", "only a limited amount");
    return 0;
}

static int check_cases(const struct ceiling_check *check)
{
    return check_max(check, &(struct bound){"max_cases", .format = format_count},
                     "a number of cases of", check->job->cases.count, check->ceilings->max_cases);
}

/* A sandbox that was created under a higher ceiling serves only until it is as old as this one. */
static int check_lifetime(const struct ceiling_check *check, const struct timeouts *asked)
{
    const struct bound bound = {"max_lifetime", .format = format_time};
    uint64_t max = (uint64_t)check->ceilings->max_lifetime_ns;
    if (asked)
        TRY(check_max(check, &bound, "--lifetime", (uint64_t)asked->lifetime_ns, max));
    if (!check->job->sandbox)
        return 0;
    int64_t age_ns = record_age_ns(&check->plan->origin->record);
    return check_max(check, &bound, "a sandbox that has lived for",
                     (uint64_t)(age_ns / NS_PER_SECOND * NS_PER_SECOND), max);
}

static void lower(uint64_t *value, uint64_t max)
{
    *value = *value ? MIN(*value, max) : max;
}

static void lower_traffic(const struct network_caps *max, struct network_caps *caps)
{
    *caps = network_caps_with_defaults(*caps);
    lower(&caps->connections, max->connections ?: UINT64_MAX);
    lower(&caps->bytes, max->bytes ?: UINT64_MAX);
}

static void lower_limits(struct limits *limits, const struct limits *max)
{
    for (const struct bound *bound = bounds; bound->key; bound++)
        if (*field_of(max, bound))
            lower(field_of(limits, bound), *field_of(max, bound));
    limits->read_only |= max->read_only;
}

static void lower_defaults(const struct ceilings *ceilings, struct job *job, struct plan *plan)
{
    const struct limits *max = &ceilings->max;
    if (plan->opens_network)
        lower_traffic(&ceilings->max_traffic, &job->network_caps);
    lower_limits(&plan->task.limits, max);
    if (plan->compiles)
        lower_limits(&plan->compile.limits, max);
    for (const struct bound *bound = bounds; bound->key; bound++)
        if (*field_of(max, bound) && bound->is_of_sandbox && !plan->origin)
            *field_of(&job->limits, bound) = *field_of(&plan->task.limits, bound);
    if (job->detach && max->timeout_ns)
        lower((uint64_t *)&plan->task.detached_ns, (uint64_t)max->timeout_ns);
    if (max->cpu_time_ns) {
        lower((uint64_t *)&plan->max_cpu_time_ns, (uint64_t)max->cpu_time_ns);
        plan->task.flags |= START_BOUNDS_LEFTOVERS;
        plan->compile.flags |= plan->compiles ? START_BOUNDS_LEFTOVERS : 0;
    }
    if (ceilings->max_lifetime_ns)
        lower((uint64_t *)&plan->max_lifetime_ns, (uint64_t)ceilings->max_lifetime_ns);
    job->limits.read_only |= max->read_only;
}

void policy_lower_defaults(const struct policy *policy, struct job *job, struct plan *plan)
{
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct ceilings *ceilings = policy_file_ceilings(&policy->files[layer], job->tenant);
        if (ceilings)
            lower_defaults(ceilings, job, plan);
    }
}

static const char *job_key_of(const struct bound *bound)
{
    const struct setting *setting = job_settings;
    while (setting->offset != offsetof(struct job, limits) + bound->offset)
        setting++;
    return setting->key;
}

int front_admit(const struct limits *max, const struct job *job, struct plan *plan,
                struct result *result)
{
    struct limits longest = job->limits;
    longest.timeout_ns = MAX(longest.timeout_ns, cases_longest_timeout_ns(&job->cases));
    for (const struct bound *bound = bounds; bound->key; bound++) {
        /* A snapshot's size cannot be lowered, so it counts as asked for. */
        const struct limits *asked = bound->is_of_sandbox ? &plan->task.limits : &longest;
        uint64_t ceiling = *field_of(max, bound);
        if (ceiling && *field_of(asked, bound) > ceiling)
            return result_fail(result, VERDICT_INVALID, "\"%s\": this server allows at most %s",
                               job_key_of(bound), bound->format(ceiling).text);
    }
    lower_limits(&plan->task.limits, max);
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
        TRY(check_bounds(&check));
        TRY(check_cases(&check));
        TRY(check_lifetime(&check, timeouts));
        TRY(admit_destinations(&check));
        TRY(admit_mounts(&check));
        TRY(check_traffic(&check));
    }
    if (job->defaults)
        TRY(admit_by_defaults(policy, job, plan, result));
    TRY(mark_public_only(policy, job, plan, result));
    /* Only now, or what one file has lowered would be a request to the other. */
    policy_lower_defaults(policy, job, plan);
    return 0;
}

struct network_caps policy_traffic_caps(const struct job *job, const struct plan *plan)
{
    return network_caps_with_defaults(
        job->sandbox && !plan->opens_network ? plan->origin->record.caps : job->network_caps);
}
