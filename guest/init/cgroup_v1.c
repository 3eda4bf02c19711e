#include "guest/init/cgroup_v1.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/init/cgroup.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

static const char *const controllers[] = {"memory", "pids", "cpuacct"};

struct cgroup_path {
    char text[128];
};

static struct cgroup_path path_of(const struct cgroup_v1 *cgroup, const char *controller,
                                  const char *file)
{
    struct cgroup_path path;
    snprintf(path.text, sizeof path.text, CGROUP_ROOT "/%s/%s/%s", controller, cgroup->name, file);
    return path;
}

static int set(const struct cgroup_v1 *cgroup, const char *controller, const char *file,
               uint64_t value)
{
    return write_small_file(AT_FDCWD, path_of(cgroup, controller, file).text, "%" PRIu64, value);
}

/* Reads the number that follows `key`, or 0 if there is none. */
static uint64_t figure(const struct cgroup_v1 *cgroup, const char *controller, const char *file,
                       const char *key)
{
    char text[256];
    if (read_small_file(AT_FDCWD, path_of(cgroup, controller, file).text, text, sizeof text) < 0)
        return 0;
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

int cgroup_v1_create(struct cgroup_v1 *cgroup, struct error *error)
{
    const char *parent = access(CGROUP_ROOT "/pids/" CGROUP_HELD, F_OK) == 0 ? CGROUP_HELD "/" : "";
    snprintf(cgroup->name, sizeof cgroup->name, "%sjob-%d-%" PRIx64, parent, getpid(),
             (uint64_t)monotonic_ns());
    for (size_t i = 0; i < ARRAY_LENGTH(controllers); i++) {
        if (mkdir(path_of(cgroup, controllers[i], "").text, 0755) < 0) {
            int status = fail_errno(error, "cannot create the job's %s cgroup", controllers[i]);
            cgroup_v1_destroy(cgroup);
            return status;
        }
    }
    return 0;
}

void cgroup_v1_destroy(const struct cgroup_v1 *cgroup)
{
    for (size_t i = 0; i < ARRAY_LENGTH(controllers); i++)
        rmdir(path_of(cgroup, controllers[i], "").text);
}

static int limit_memory(const struct cgroup_v1 *cgroup, uint64_t bytes)
{
    /* The limit with swap may never be the lower. So it goes first in a rise, and last in a cut. */
    set(cgroup, "memory", "memory.memsw.limit_in_bytes", bytes);
    TRY(set(cgroup, "memory", "memory.limit_in_bytes", bytes));
    int status = set(cgroup, "memory", "memory.memsw.limit_in_bytes", bytes);
    return status == -ENOENT ? set(cgroup, "memory", "memory.swappiness", 0) : status;
}

int cgroup_v1_limit(const struct cgroup_v1 *cgroup, uint64_t memory_bytes, uint32_t pids,
                    struct error *error)
{
    int status = memory_bytes ? limit_memory(cgroup, memory_bytes) : 0;
    if (status == 0 && pids)
        status = set(cgroup, "pids", "pids.max", MIN(pids, CGROUP_MAX_PIDS));
    return status < 0 ? fail(error, -status, "cannot set the job's limits: %s", strerror(-status))
                      : 0;
}

int cgroup_v1_hold(uint64_t memory_bytes, uint32_t pids, struct error *error)
{
    const struct cgroup_v1 held = {CGROUP_HELD};
    for (size_t i = 0; i < ARRAY_LENGTH(controllers); i++)
        if (mkdir(path_of(&held, controllers[i], "").text, 0755) < 0 && errno != EEXIST)
            return fail_errno(error, "cannot create the sandbox's %s cgroup", controllers[i]);
    return cgroup_v1_limit(&held, memory_bytes, pids, error);
}

/* Moving one thread, unlike a process, takes no lock that the whole host shares. */
int cgroup_v1_enter(const struct cgroup_v1 *cgroup)
{
    for (size_t i = 0; i < ARRAY_LENGTH(controllers); i++)
        TRY(set(cgroup, controllers[i], "tasks", 0));
    return 0;
}

int64_t cgroup_v1_cpu_ns(const struct cgroup_v1 *cgroup)
{
    return (int64_t)figure(cgroup, "cpuacct", "cpuacct.usage", "");
}

uint64_t cgroup_v1_peak_memory(const struct cgroup_v1 *cgroup)
{
    return figure(cgroup, "memory", "memory.max_usage_in_bytes", "");
}

bool cgroup_v1_ran_out_of_memory(const struct cgroup_v1 *cgroup)
{
    return figure(cgroup, "memory", "memory.oom_control", "oom_kill ") > 0;
}

uint64_t cgroup_v1_refused_forks(const struct cgroup_v1 *cgroup)
{
    return figure(cgroup, "pids", "pids.events", "max ");
}

void cgroup_v1_reset_peak_memory(const struct cgroup_v1 *cgroup)
{
    set(cgroup, "memory", "memory.max_usage_in_bytes", 0);
}
