#include "mayfly/run/capacity.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "mayfly/common/places.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* For a running job, and a few VMs that are ready or dying. */
#define DESCRIPTORS_PER_SLOT 32
#define OWN_DESCRIPTORS 32
/* Those VMs take a fixed part of the limit, and have all that they can use with this much more. */
#define DESCRIPTOR_HEADROOM 4

/* What follows `label` at the start of a line, or NULL. */
static char *find_line(int root, const char *path, const char *label, char *text, size_t capacity)
{
    text[0] = '\n';
    if (read_small_file(root, path, text + 1, capacity - 1) < 0)
        return NULL;
    for (char *at = text; (at = strchr(at, '\n'));)
        if (strncmp(++at, label, strlen(label)) == 0)
            return at + strlen(label);
    return NULL;
}

/* Returns how many numbers the file begins with, which is none for "max". */
static int read_numbers(int root, const char *cgroup, const char *name, uintmax_t numbers[2])
{
    struct path path;
    struct error unused;
    char text[64];
    if (path_format(&path, &unused, "sys/fs/cgroup%s/%s", cgroup, name) < 0 ||
        read_small_file(root, path.text, text, sizeof text) < 0)
        return 0;
    return sscanf(text, "%ju %ju", &numbers[0], &numbers[1]);
}

/* In a container, the machine's own figures promise too much. */
static void apply_cgroups(int root, struct host_size *host)
{
    char text[8192];
    char *cgroup = find_line(root, "proc/self/cgroup", "0::", text, sizeof text);
    for (char *end = cgroup ? strchrnul(cgroup, '\n') : NULL; end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        uintmax_t numbers[2];
        if (read_numbers(root, cgroup, "memory.max", numbers) == 1)
            host->free_bytes = MIN(host->free_bytes, numbers[0]);
        if (read_numbers(root, cgroup, "cpu.max", numbers) == 2 && numbers[1] > 0)
            host->cpus = MIN(host->cpus, howmany(numbers[0], numbers[1]));
    }
}

struct host_size host_measure(int root)
{
    cpu_set_t allowed;
    char text[8192];
    const char *available = find_line(root, "proc/meminfo", "MemAvailable:", text, sizeof text);
    struct host_size host = {
        .cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? (uint64_t)CPU_COUNT(&allowed)
                    : (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
        .free_bytes = available ? strtoull(available, NULL, 10) * KIB
                                : (uint64_t)sysconf(_SC_AVPHYS_PAGES) * (uint64_t)getpagesize(),
    };
    apply_cgroups(root, &host);
    return host;
}

static void fit_descriptors(struct capacity *capacity)
{
    rlim_t needed = OWN_DESCRIPTORS + capacity->slots * DESCRIPTORS_PER_SLOT;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= needed * DESCRIPTOR_HEADROOM)
        return;
    limit.rlim_cur = MIN(needed * DESCRIPTOR_HEADROOM, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max >= needed)
        return;
    rlim_t spare = limit.rlim_max - MIN(limit.rlim_max, OWN_DESCRIPTORS);
    capacity->slots = spare / DESCRIPTORS_PER_SLOT ?: 1;
    snprintf(capacity->reason, sizeof capacity->reason,
             "bound by the limit of %ju open files: raise `ulimit -Hn`", (uintmax_t)limit.rlim_max);
}

struct capacity capacity_of(struct host_size host, uint64_t asked, const struct limits *limits)
{
    struct limits each = limits_with_defaults(limits, true);
    struct capacity capacity = {.memory_bytes = host.free_bytes * OVERCOMMIT};
    uint64_t by_cpus = host.cpus / each.cpus ?: 1;
    uint64_t by_memory = capacity.memory_bytes / each.memory_bytes ?: 1;
    capacity.slots = asked ?: MIN(MIN(by_cpus, by_memory), MAX_SLOTS);
    capacity.memory_bytes = MAX(capacity.memory_bytes, capacity.slots * each.memory_bytes);
    if (asked)
        snprintf(capacity.reason, sizeof capacity.reason, "set by -j");
    else if (by_cpus <= by_memory)
        snprintf(capacity.reason, sizeof capacity.reason, "bound by CPUs");
    else
        snprintf(capacity.reason, sizeof capacity.reason,
                 "bound by memory: %s free, overcommitted %d times",
                 format_size(host.free_bytes / MIB * MIB).text, OVERCOMMIT);
    return capacity;
}

struct capacity capacity_find(uint64_t asked, const struct limits *limits)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    struct capacity capacity = capacity_of(host_measure(root), asked, limits);
    fit_descriptors(&capacity);
    return capacity;
}

bool capacity_fits(uint64_t budget, uint64_t job_bytes, uint64_t sandbox_bytes, uint64_t wanted)
{
    return wanted == 0 || job_bytes == 0 || job_bytes + sandbox_bytes + wanted <= budget;
}
