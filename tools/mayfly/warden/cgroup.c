#include "mayfly/warden/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "vmm/api/cgroup.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define HIERARCHIES "/sys/fs/cgroup"
#define PREFIX "mayfly-sandbox-"
#define ENGINE "engine"
#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define CPU_PERIOD_US 100000
#define MAX_PIDS (4 * MIB)

/* For the engine and the agent. Under gVisor, a job's process costs the host memory and threads. */
#define MEMORY_HEADROOM (256 * MIB)
#define HOST_PIDS(pids) (4 * (pids) + 512)

/* A cgroup that is younger may not have been locked yet. */
#define SETTLING_NS (2 * NS_PER_SECOND)

const char *const controller_names[CONTROLLER_COUNT] = {"memory", "pids", "cpuacct", "cpu"};

/* A line of /proc/self/cgroup is NUMBER:CONTROLLER,CONTROLLER...:PATH. */
static bool find_own_v1(const char *listing, const char *controller, char *path, size_t capacity)
{
    size_t length = strlen(controller);
    for (const char *at = listing; (at = strstr(at, controller)); at += length) {
        const char *own = at + strcspn(at, ":\n");
        if (at == listing || !strchr(":,", at[-1]) || !strchr(":,", at[length]) || *own != ':')
            continue;
        size_t size = (size_t)snprintf(path, capacity, HIERARCHIES "/%s%.*s", controller,
                                       (int)strcspn(own + 1, "\n"), own + 1);
        return size < capacity && access(path, W_OK) == 0;
    }
    return false;
}

static bool find_parents_v1(struct warden_cgroup *cgroup, const char *listing, size_t capacity)
{
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        bool found = find_own_v1(listing, controller_names[each], cgroup->folders[each], capacity);
        if (each == CONTROLLER_CPU)
            cgroup->has_cpu = found;
        else if (!found)
            return false;
    }
    return true;
}

static void find_parents(struct warden_cgroup *cgroup, struct error *why_not)
{
    const size_t capacity = sizeof cgroup->folders[0] - 128;
    *cgroup = (struct warden_cgroup){.locks = {-1, -1, -1, -1}};
    char listing[4096] = "";
    cgroup->failure =
        (int)MIN(read_small_file(AT_FDCWD, "/proc/self/cgroup", listing, sizeof listing), 0);
    struct cgroup_parent parent;
    if (strstr(listing, ":memory:")) {
        cgroup->version = find_parents_v1(cgroup, listing, capacity) ? 1 : 0;
        fail(why_not, EACCES, "this user may not make cgroups, which with cgroup v1 takes root");
    } else if (cgroup->failure == -EMFILE || cgroup->failure == -ENFILE) {
        fail(why_not, -cgroup->failure, "cannot look for cgroups: %s", strerror(-cgroup->failure));
    } else if ((cgroup->failure = cgroup_parent_open(&parent, why_not)) == 0) {
        cgroup->version = 2;
        cgroup->has_cpu = parent.has_cpu;
        for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
            snprintf(cgroup->folders[each], capacity, "%s", parent.path);
        cgroup_parent_close(&parent);
    }
}

static enum controller folder_count(const struct warden_cgroup *cgroup)
{
    if (cgroup->version != 1)
        return cgroup->version == 2;
    return cgroup->has_cpu ? CONTROLLER_COUNT : CONTROLLER_CPU;
}

static int folder_of(const struct warden_cgroup *cgroup, enum controller controller)
{
    return cgroup->locks[cgroup->version == 1 ? controller : 0];
}

void warden_cgroup_plan(struct warden_cgroup *cgroup, struct error *why_not)
{
    find_parents(cgroup, why_not);
    int64_t now_ns = monotonic_ns();
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        size_t used = strlen(cgroup->folders[each]);
        snprintf(cgroup->folders[each] + used, sizeof cgroup->folders[each] - used,
                 "/" PREFIX "%" PRId64 "-%d", now_ns, getpid());
    }
}

/* Two controllers can share a hierarchy, so the folder may be there already, and locked. */
static int make_folders(struct warden_cgroup *cgroup, enum controller controller, uid_t root)
{
    const char *path = cgroup->folders[controller];
    bool is_new = mkdir(path, 0711) == 0;
    int fd = cgroup->locks[controller] = is_new || errno == EEXIST ? open(path, FOLDER) : -1;
    if (fd < 0 || !is_new)
        return fd < 0 ? -errno : 0;
    if (flock(fd, LOCK_EX) < 0 || mkdirat(fd, ENGINE, 0755) < 0 ||
        mkdirat(fd, CGROUP_JOBS, 0755) < 0 || fchownat(fd, CGROUP_JOBS, root, (gid_t)-1, 0) < 0)
        return -errno;
    if (cgroup->version == 1)
        return 0;
    TRY(write_small_file(fd, "cgroup.subtree_control", "+memory +pids"));
    TRY(write_small_file(fd, CGROUP_JOBS "/cgroup.subtree_control", "+memory +pids"));
    /* To move a process takes the right to this file in the cgroup that holds both ends. */
    return fchownat(fd, "cgroup.procs", root, (gid_t)-1, 0) < 0 ? -errno : 0;
}

static int limit_memory(const struct warden_cgroup *cgroup, uint64_t bytes)
{
    int fd = folder_of(cgroup, CONTROLLER_MEMORY);
    bool v1 = cgroup->version == 1;
    TRY(write_small_file(fd, v1 ? "memory.limit_in_bytes" : "memory.max", "%" PRIu64, bytes));
    int status = write_small_file(fd, v1 ? "memory.memsw.limit_in_bytes" : "memory.swap.max",
                                  "%" PRIu64, v1 ? bytes : 0);
    return status == -ENOENT ? 0 : status; /* a kernel without swap */
}

static int limit_cpus(const struct warden_cgroup *cgroup, uint64_t cpus)
{
    int fd = folder_of(cgroup, CONTROLLER_CPU);
    if (cgroup->version == 2)
        return write_small_file(fd, "cpu.max", "%" PRIu64 " %d", cpus * CPU_PERIOD_US,
                                CPU_PERIOD_US);
    int status = write_small_file(fd, "cpu.cfs_quota_us", "%" PRIu64, cpus * CPU_PERIOD_US);
    return status == -EINVAL ? 0 : status; /* a cgroup above allows less than that already */
}

static int build(struct warden_cgroup *cgroup, const struct limits *limits, uid_t root)
{
    for (enum controller each = 0; each < folder_count(cgroup); each++)
        TRY(make_folders(cgroup, each, root));
    /* What the sandbox writes to its root is in memory too. */
    TRY(limit_memory(cgroup, limits->memory_bytes + limits->disk_bytes + MEMORY_HEADROOM));
    if (cgroup->has_cpu)
        TRY(limit_cpus(cgroup, limits->cpus));
    return write_small_file(folder_of(cgroup, CONTROLLER_PIDS), "pids.max", "%" PRIu64,
                            (uint64_t)MIN(HOST_PIDS(limits->pids), MAX_PIDS));
}

int warden_cgroup_build(struct warden_cgroup *cgroup, const struct warden_config *config,
                        uid_t root, struct error *error)
{
    int status = cgroup->version ? build(cgroup, &config->limits, root) : 0;
    if (status < 0)
        return fail(error, -status, "cannot set up the cgroup %s: %s", cgroup->folders[0],
                    strerror(-status));
    return 0;
}

int warden_cgroup_enter(const struct warden_cgroup *cgroup)
{
    const char *file = cgroup->version == 1 ? ENGINE "/tasks" : ENGINE "/cgroup.procs";
    for (enum controller each = 0; each < folder_count(cgroup); each++)
        TRY(write_small_file(cgroup->locks[each], file, "0"));
    return 0;
}

static int64_t figure(int folder, const char *file, const char *key)
{
    char text[512];
    TRY(read_small_file(folder, file, text, sizeof text));
    const char *found = strstr(text, key);
    return found ? strtoll(found + strlen(key), NULL, 10) : -ENODATA;
}

int64_t warden_cgroup_cpu_ns(const struct warden_cgroup *cgroup)
{
    int fd = folder_of(cgroup, CONTROLLER_CPUACCT);
    if (cgroup->version != 2)
        return cgroup->version ? figure(fd, "cpuacct.usage", "") : -ENOTSUP;
    int64_t microseconds = figure(fd, "cpu.stat", "usage_usec ");
    return microseconds < 0 ? microseconds : microseconds * 1000;
}

bool warden_cgroup_saw_oom_kill(const struct warden_cgroup *cgroup)
{
    const char *file =
        cgroup->version == 1 ? ENGINE "/memory.oom_control" : ENGINE "/memory.events";
    return cgroup->version && figure(folder_of(cgroup, CONTROLLER_MEMORY), file, "oom_kill ") > 0;
}

static bool remove_cgroup(int parent, const char *name)
{
    AUTO_CLOSE int fd = openat(parent, name, FOLDER);
    CLEANUP(folder_close) DIR *listing = fd < 0 ? NULL : folder_list(fd);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            remove_cgroup(fd, entry->d_name);
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

void warden_cgroup_remove(struct warden_cgroup *cgroup)
{
    for (enum controller each = 0; each < folder_count(cgroup); each++) {
        remove_cgroup(AT_FDCWD, cgroup->folders[each]);
        close_fd(&cgroup->locks[each]);
    }
}

static bool remove_if_orphaned(int parent, const char *name)
{
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return false;
    char *rest;
    int64_t age_ns = monotonic_ns() - strtoll(name + strlen(PREFIX), &rest, 10);
    pid_t warden = (pid_t)labs(strtol(rest, NULL, 10));
    if (age_ns < SETTLING_NS && getpgid(warden) >= 0)
        return false;
    AUTO_CLOSE int fd = openat(parent, name, FOLDER);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && remove_cgroup(parent, name);
}

unsigned warden_cgroup_collect_garbage(void)
{
    struct warden_cgroup parents;
    struct error unused;
    unsigned removed = 0;
    find_parents(&parents, &unused);
    for (enum controller each = 0; each < folder_count(&parents); each++) {
        AUTO_CLOSE int fd = open(parents.folders[each], FOLDER);
        CLEANUP(folder_close) DIR *listing = fd < 0 ? NULL : folder_list(fd);
        for (const char *name; (name = folder_next(listing));)
            removed += remove_if_orphaned(fd, name);
    }
    return removed;
}
