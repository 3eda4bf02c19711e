#include "mayfly/policy/bounds.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "mayfly/network/network.h"
#include "mayfly/sandbox/origin.h"
#include "vmm/base/units.h"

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
    return ceiling_deny(check, bound->key, request, ceiling);
}

static int check_bound(const struct ceiling_check *check, const struct bound *bound,
                       const char *request_name, uint64_t asked)
{
    return check_max(check, bound, request_name, asked, *field_of(&check->ceilings->max, bound));
}

int bounds_check_traffic(const struct ceiling_check *check)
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

static int check_limits(const struct ceiling_check *check)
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
        return ceiling_deny(check, "read_only", "a sandbox that can be written",
                            "only --read-only");
    if (max->cpu_time_ns && job->detach && !job->limits.cpu_time_ns)
        return ceiling_deny(check, "max_cpu_time", "--detach with no --cpu-time",
                            "only a limited amount");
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

int bounds_check(const struct ceiling_check *check, const struct timeouts *timeouts)
{
    TRY(check_limits(check));
    TRY(check_cases(check));
    return check_lifetime(check, timeouts);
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

struct network_caps policy_traffic_caps(const struct job *job, const struct plan *plan)
{
    return network_caps_with_defaults(
        job->sandbox && !plan->opens_network ? plan->origin->record.caps : job->network_caps);
}
