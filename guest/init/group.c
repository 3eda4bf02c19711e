#include "guest/init/group.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "guest/protocol/hosted.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MIN_LOOK_INTERVAL_NS (20 * NS_PER_MS)

/* A look costs more as processes multiply. Looks take at most one part in so many of the time. */
#define LOOK_SHARE 8

static bool has_v2(const struct group *group)
{
    return !group->hosted || (group->hosted & HOSTED_CGROUP_V2);
}

static bool has_v1(const struct group *group)
{
    return group->hosted & HOSTED_CGROUP_V1;
}

int group_create(struct group *group, unsigned hosted, struct error *error)
{
    *group = (struct group){.hosted = hosted};
    if (has_v2(group))
        return cgroup_create(&group->v2, error);
    TRY(process_tree_open(&group->tree, !(hosted & HOSTED_NO_ADOPTION), error));
    return has_v1(group) ? cgroup_v1_create(&group->v1, error) : 0;
}

void group_destroy(struct group *group)
{
    if (has_v2(group))
        cgroup_destroy(&group->v2);
    else if (has_v1(group))
        cgroup_v1_destroy(&group->v1);
}

int group_limit(struct group *group, uint64_t memory_bytes, uint32_t pids, struct error *error)
{
    if (has_v2(group)) {
        /* A VM has no swap. A host that has none lacks the file. */
        if (group->hosted && memory_bytes)
            write_small_file(group->v2.folder, "memory.swap.max", "0");
        return cgroup_limit(&group->v2, memory_bytes, pids, error);
    }
    if (has_v1(group))
        return cgroup_v1_limit(&group->v1, memory_bytes, pids, error);
    group->memory_limit = memory_bytes;
    group->pids_limit = pids;
    return 0;
}

int group_hold(unsigned hosted, uint64_t memory_bytes, uint32_t pids, struct error *error)
{
    const struct group kind = {.hosted = hosted};
    if (!has_v2(&kind))
        return has_v1(&kind) ? cgroup_v1_hold(memory_bytes, pids, error) : 0;
    errno = -cgroup_hold(memory_bytes, pids);
    return errno ? fail_errno(error, "cannot set the sandbox's limits") : 0;
}

bool group_has_processes(const struct group *group)
{
    return has_v2(group) ? cgroup_has_processes(&group->v2)
                         : process_tree_has_processes(&group->tree);
}

/* A host's own seccomp filter may refuse clone3, which is the only way to be born in a cgroup. */
pid_t group_fork(const struct group *group)
{
    return group->hosted ? fork() : cgroup_fork(&group->v2);
}

int group_enter(const struct group *group)
{
    if (has_v2(group))
        return group->hosted ? cgroup_move(&group->v2, 0) : 0;
    return has_v1(group) ? cgroup_v1_enter(&group->v1) : process_tree_enter(&group->tree);
}

int group_limit_user(const struct group *group)
{
    struct rlimit limit;
    if (group->pids_limit == 0 || getrlimit(RLIMIT_NPROC, &limit) < 0)
        return 0;
    bool is_uncounted = (group->hosted & HOSTED_COUNT_AT_BIRTH) && getuid() != 0;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, group->pids_limit - is_uncounted);
    return setrlimit(RLIMIT_NPROC, &limit) < 0 ? -errno : 0;
}

static uint64_t sandbox_anonymous_bytes(void)
{
    static const char key[] = "AnonPages:";
    char text[4096];
    const char *found = read_small_file(AT_FDCWD, "/proc/meminfo", text, sizeof text) > 0
                            ? strstr(text, key)
                            : NULL;
    return found ? strtoull(found + strlen(key), NULL, 10) * KIB : UINT64_MAX;
}

/* Both counts are too high: one by shared pages, and the other by the sandbox's other jobs. */
static bool is_past_memory_limit(struct group *group)
{
    bool is_known = group->hosted & HOSTED_WATCH_MEMORY;
    uint64_t anonymous = is_known ? sandbox_anonymous_bytes() : UINT64_MAX;
    if (anonymous <= group->peak_memory)
        return false;
    uint64_t resident = process_tree_measure(&group->tree).resident_bytes;
    uint64_t used = MIN(resident, anonymous);
    group->peak_memory = MAX(group->peak_memory, used);
    return is_known && group->memory_limit > 0 && used > group->memory_limit;
}

int group_watch(struct group *group)
{
    if (has_v2(group) || group->passed_memory_limit)
        return -1;
    int64_t now_ns = monotonic_ns();
    if (group->next_look_ns == 0) {
        group->next_look_ns = now_ns + MIN_LOOK_INTERVAL_NS;
    } else if (now_ns >= group->next_look_ns) {
        group->passed_memory_limit =
            has_v1(group) ? cgroup_v1_ran_out_of_memory(&group->v1) : is_past_memory_limit(group);
        if (group->passed_memory_limit)
            process_tree_kill(&group->tree);
        int64_t cost_ns = monotonic_ns() - now_ns;
        group->next_look_ns = now_ns + MAX(MIN_LOOK_INTERVAL_NS, LOOK_SHARE * cost_ns);
    }
    return poll_timeout_until(group->next_look_ns);
}

void group_kill(struct group *group)
{
    if (has_v2(group))
        cgroup_kill(&group->v2);
    else
        process_tree_kill(&group->tree);
}

void group_empty(struct group *group)
{
    if (has_v2(group))
        cgroup_empty(&group->v2);
    else
        process_tree_end(&group->tree);
}

int64_t group_cpu_ns(const struct group *group)
{
    if (has_v2(group))
        return cgroup_cpu_ns(&group->v2);
    return has_v1(group) ? cgroup_v1_cpu_ns(&group->v1) : process_tree_measure(&group->tree).cpu_ns;
}

static uint64_t refused_forks(const struct group *group)
{
    if (has_v2(group))
        return cgroup_refused_forks(&group->v2);
    return has_v1(group) ? cgroup_v1_refused_forks(&group->v1) : 0;
}

void group_restart_report(struct group *group)
{
    if (has_v2(group))
        cgroup_reset_peak_memory(&group->v2);
    else if (has_v1(group))
        cgroup_v1_reset_peak_memory(&group->v1);
    group->earlier_refused_forks = refused_forks(group);
    group->peak_memory = 0;
    group->next_look_ns = monotonic_ns();
}

struct group_report group_report(const struct group *group)
{
    bool ran_out_of_pids = refused_forks(group) > group->earlier_refused_forks;
    if (has_v2(group))
        return (struct group_report){cgroup_peak_memory(&group->v2),
                                     cgroup_ran_out_of_memory(&group->v2), ran_out_of_pids};
    if (has_v1(group))
        return (struct group_report){cgroup_v1_peak_memory(&group->v1),
                                     cgroup_v1_ran_out_of_memory(&group->v1), ran_out_of_pids};
    uint64_t largest = process_tree_measure(&group->tree).largest_bytes;
    return (struct group_report){.peak_memory_bytes = MAX(group->peak_memory, largest),
                                 .ran_out_of_memory = group->passed_memory_limit};
}
