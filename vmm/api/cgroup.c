#include "vmm/api/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define HIERARCHY "/sys/fs/cgroup"
#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* Beside the guest's memory: the monitor's buffers, and page tables and KVM's records for it. */
#define MEMORY_HEADROOM(guest) (128 * MIB + (guest) / 32)
/* Beside the vCPUs: the main thread, KVM's worker and those of io_uring. */
#define THREAD_HEADROOM 64
#define CPU_PERIOD_US 100000
#define DEATH_TIMEOUT_NS (5 * NS_PER_SECOND)

static bool lists(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at += length)
        if ((at == words || at[-1] == ' ') && strchr(" \n", at[length]))
            return true;
    return false;
}

static bool may_manage(const char *path)
{
    AUTO_CLOSE int fd = open(path, FOLDER);
    return fd >= 0 && faccessat(fd, "cgroup.procs", W_OK, AT_EACCESS) == 0 &&
           faccessat(fd, ".", W_OK, AT_EACCESS) == 0;
}

/* Finds the highest cgroup on the way down to our own that we may manage. */
static int find_top(char *path, size_t capacity, struct error *error)
{
    struct statfs system;
    if (statfs(HIERARCHY, &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC)
        return fail(error, ENOTSUP, "cgroup v2 is not mounted at " HIERARCHY);
    if (system.f_flags & ST_RDONLY)
        return fail(error, ENOTSUP, HIERARCHY " is mounted read-only");
    snprintf(path, capacity, HIERARCHY);
    if (may_manage(path))
        return 0;

    char text[4096];
    read_small_file(AT_FDCWD, "/proc/self/cgroup", text, sizeof text);
    const char *line = strstr(text, "0::/");
    const char *own = line ? line + strlen("0::") : "";
    for (size_t length = 0; own[length] == '/';) {
        length += 1 + strcspn(own + length + 1, "/\n");
        if ((size_t)snprintf(path, capacity, HIERARCHY "%.*s", (int)length, own) < capacity &&
            may_manage(path))
            return 0;
    }
    return fail(
        error, ENOTSUP,
        "no cgroup is delegated to this user: start mayfly with `systemd-run --user --scope`");
}

/* Hands the controllers that `path` has down to its children. */
static int enable_controllers(const char *path, struct error *error)
{
    AUTO_CLOSE int fd = open(path, FOLDER);
    char offered[256];
    if (fd < 0 || read_small_file(fd, "cgroup.controllers", offered, sizeof offered) < 0)
        return fail_errno(error, "cannot read the cgroup %s", path);
    if (!lists(offered, "memory") || !lists(offered, "pids"))
        return fail(error, ENOTSUP, "%s lacks the memory or the pids controller", path);
    int status = -EINVAL;
    if (lists(offered, "cpu"))
        status = write_small_file(fd, "cgroup.subtree_control", "+memory +pids +cpu");
    if (status == -EINVAL) /* real-time processes keep the cpu controller off */
        status = write_small_file(fd, "cgroup.subtree_control", "+memory +pids");
    if (status == -EBUSY)
        return fail(error, ENOTSUP, "%s holds processes: move them to a cgroup below it", path);
    if (status < 0)
        return fail(error, ENOTSUP, "cannot enable controllers in %s: %s", path, strerror(-status));
    return 0;
}

static bool open_if_ready(struct cgroup_parent *parent)
{
    AUTO_CLOSE int fd = open(parent->path, FOLDER);
    char enabled[256];
    if (fd < 0 || read_small_file(fd, "cgroup.subtree_control", enabled, sizeof enabled) < 0 ||
        !lists(enabled, "memory") || !lists(enabled, "pids"))
        return false;
    parent->has_cpu = lists(enabled, "cpu");
    parent->fd = take_fd(&fd);
    return true;
}

int cgroup_parent_open(struct cgroup_parent *parent, struct error *error)
{
    parent->fd = -1;
    char top[sizeof parent->path - sizeof "/mayfly"];
    TRY(find_top(top, sizeof top, error));
    snprintf(parent->path, sizeof parent->path, "%s/mayfly", top);
    if (open_if_ready(parent))
        return 0;
    TRY(enable_controllers(top, error));
    if (mkdir(parent->path, 0755) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot make the cgroup %s", parent->path);
    TRY(enable_controllers(parent->path, error));
    return open_if_ready(parent) ? 0 : fail(error, EIO, "cannot use the cgroup %s", parent->path);
}

void cgroup_parent_close(struct cgroup_parent *parent)
{
    close_fd(&parent->fd);
}

static int set_limits(int fd, bool has_cpu, uint64_t memory_bytes, unsigned cpus)
{
    uint64_t max = memory_bytes + MEMORY_HEADROOM(memory_bytes);
    TRY(write_small_file(fd, "memory.max", "%" PRIu64, max));
    int status = write_small_file(fd, "memory.swap.max", "%" PRIu64, max);
    if (status != -ENOENT) /* a kernel without swap */
        TRY(status);
    /* One processor more than the guest's, for the devices. */
    if (has_cpu)
        TRY(write_small_file(fd, "cpu.max", "%u %u", (cpus + 1) * CPU_PERIOD_US, CPU_PERIOD_US));
    return write_small_file(fd, "pids.max", "%u", cpus + THREAD_HEADROOM);
}

static int try_create(const struct cgroup_parent *parent, struct monitor *monitor,
                      uint64_t memory_bytes, unsigned cpus)
{
    char name[40];
    snprintf(name, sizeof name, "%d-%" PRIx64, getpid(), (uint64_t)monotonic_ns());
    /* Others cannot open it, so they cannot hold its lock. */
    if (mkdirat(parent->fd, name, 0711) < 0)
        return -errno;
    AUTO_CLOSE int fd = openat(parent->fd, name, FOLDER);
    int status = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0
                     ? -errno
                     : set_limits(fd, parent->has_cpu, memory_bytes, cpus);
    if (status < 0) {
        unlinkat(parent->fd, name, AT_REMOVEDIR);
        return status;
    }
    snprintf(monitor->cgroup, sizeof monitor->cgroup, "%s/%s", parent->path, name);
    monitor->cgroup_fd = take_fd(&fd);
    return 0;
}

int cgroup_create(const struct cgroup_parent *parent, struct monitor *monitor,
                  uint64_t memory_bytes, unsigned cpus, struct error *error)
{
    /* Another thread can pick the same name, and a sweep can come between mkdir and the lock. */
    int status = -EAGAIN;
    for (int attempt = 0; attempt < 4 && status < 0; attempt++)
        status = try_create(parent, monitor, memory_bytes, cpus);
    if (status < 0)
        return fail(error, -status, "cannot make a cgroup in %s: %s", parent->path,
                    strerror(-status));
    return 0;
}

int cgroup_allow_file(const struct monitor *monitor, int fd, struct error *error)
{
    struct statfs system;
    if (monitor->cgroup_fd < 0 || fd < 0 || fstatfs(fd, &system) < 0 ||
        (system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC))
        return 0;
    char text[32];
    int status = (int)read_small_file(monitor->cgroup_fd, "memory.max", text, sizeof text);
    uint64_t max = strtoull(text, NULL, 10), room = system.f_blocks * (uint64_t)system.f_bsize;
    if (status >= 0)
        status = max > 0 && room > 0
                     ? write_small_file(monitor->cgroup_fd, "memory.max", "%" PRIu64, max + room)
                     : write_small_file(monitor->cgroup_fd, "memory.max", "max");
    if (status < 0)
        return fail(error, -status, "cannot raise the memory limit of %s: %s", monitor->cgroup,
                    strerror(-status));
    return 0;
}

bool cgroup_saw_oom_kill(const struct monitor *monitor)
{
    char events[256];
    return monitor->cgroup_fd >= 0 &&
           read_small_file(monitor->cgroup_fd, "memory.events", events, sizeof events) > 0 &&
           strstr(events, "oom_kill ") && !strstr(events, "oom_kill 0\n");
}

static void wait_until_empty(int cgroup_fd)
{
    AUTO_CLOSE int fd = openat(cgroup_fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
    int64_t deadline = monotonic_ns() + DEATH_TIMEOUT_NS;
    for (;;) {
        char events[64] = "";
        struct pollfd change = {.fd = fd, .events = POLLPRI};
        if (pread(fd, events, sizeof events - 1, 0) <= 0 || strstr(events, "populated 0") ||
            poll(&change, 1, poll_timeout_until(deadline)) == 0)
            return;
    }
}

static bool remove_if_orphaned(int parent_fd, const char *name, bool thorough)
{
    pid_t owner = (pid_t)strtol(name, NULL, 10);
    if (owner <= 0 || (!thorough && kill(owner, 0) == 0))
        return false;
    AUTO_CLOSE int fd = openat(parent_fd, name, FOLDER);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return false;
    if (unlinkat(parent_fd, name, AT_REMOVEDIR) == 0)
        return true;
    /* The monitor is still dying, or is stopped, or was taken over and chose to stay. */
    if (write_small_file(fd, "cgroup.kill", "1") == 0 && thorough)
        wait_until_empty(fd);
    return unlinkat(parent_fd, name, AT_REMOVEDIR) == 0;
}

unsigned cgroup_sweep(const struct cgroup_parent *parent, bool thorough)
{
    /* A folder has two links, and one more for each folder in it. */
    struct stat folder;
    if (fstat(parent->fd, &folder) == 0 && folder.st_nlink == 2)
        return 0;
    DIR *listing = opendir(parent->path);
    if (!listing)
        return 0;
    unsigned removed = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_type == DT_DIR)
            removed += remove_if_orphaned(parent->fd, entry->d_name, thorough);
    closedir(listing);
    return removed;
}
