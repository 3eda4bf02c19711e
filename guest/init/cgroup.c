#include "guest/init/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define EMPTYING_TIMEOUT_NS (10 * NS_PER_SECOND)

static const struct {
    const char *name;
    int access;
} file_table[CGROUP_FILE_COUNT] = {
    [CGROUP_MEMORY_MAX] = {"memory.max", O_WRONLY},
    [CGROUP_MEMORY_PEAK] = {"memory.peak", O_RDONLY},
    [CGROUP_MEMORY_EVENTS] = {"memory.events", O_RDONLY},
    [CGROUP_PIDS_MAX] = {"pids.max", O_WRONLY},
    [CGROUP_PIDS_EVENTS] = {"pids.events", O_RDONLY},
    [CGROUP_CPU_STAT] = {"cpu.stat", O_RDONLY},
    [CGROUP_EVENTS] = {"cgroup.events", O_RDONLY},
};

int cgroup_enable_controllers(struct error *error)
{
    /* With `cpu`, all of a job's processes together weigh as much as the agent alone. With `io`, a
     * job that writes faster than the disk is slowed down instead of killed. */
    int status =
        write_small_file(AT_FDCWD, CGROUP_ROOT "/cgroup.subtree_control", "+memory +pids +cpu +io");
    if (status < 0)
        return fail(error, -status, "cannot enable the cgroup controllers: %s", strerror(-status));
    return 0;
}

int cgroup_hold(uint64_t memory_bytes, uint32_t pids)
{
    if (mkdir(CGROUP_ROOT "/" CGROUP_HELD, 0755) < 0 && errno != EEXIST)
        return -errno;
    AUTO_CLOSE int held = open(CGROUP_ROOT "/" CGROUP_HELD, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (held < 0)
        return -errno;
    TRY(write_small_file(held, "cgroup.subtree_control", "+memory +pids"));
    TRY(write_small_file(held, "memory.max", "%" PRIu64, memory_bytes));
    return write_small_file(held, "pids.max", "%u", MIN(pids, CGROUP_MAX_PIDS));
}

static int open_files(struct cgroup *cgroup)
{
    cgroup->folder = open(cgroup->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cgroup->folder < 0)
        return -errno;
    for (size_t i = 0; i < CGROUP_FILE_COUNT; i++) {
        cgroup->files[i] =
            openat(cgroup->folder, file_table[i].name, file_table[i].access | O_CLOEXEC);
        if (cgroup->files[i] < 0)
            return -errno;
    }
    return 0;
}

int cgroup_create(struct cgroup *cgroup, struct error *error)
{
    for (size_t i = 0; i < CGROUP_FILE_COUNT; i++)
        cgroup->files[i] = -1;
    const char *parent = access(CGROUP_ROOT "/" CGROUP_HELD, F_OK) == 0 ? "/" CGROUP_HELD : "";
    for (unsigned number = 0;; number++) {
        snprintf(cgroup->path, sizeof cgroup->path, CGROUP_ROOT "%s/job-%u", parent, number);
        if (mkdir(cgroup->path, 0755) == 0)
            break;
        if (errno != EEXIST)
            return fail_errno(error, "cannot create %s", cgroup->path);
    }
    /* A job that has lost some of its processes could end with any result at all. */
    int status = open_files(cgroup) ?: write_small_file(cgroup->folder, "memory.oom.group", "1");
    if (status == 0)
        return 0;
    cgroup_destroy(cgroup);
    return fail(error, -status, "cannot set up %s: %s", cgroup->path, strerror(-status));
}

void cgroup_destroy(struct cgroup *cgroup)
{
    for (size_t i = 0; i < CGROUP_FILE_COUNT; i++)
        close_fd(&cgroup->files[i]);
    close_fd(&cgroup->folder);
    rmdir(cgroup->path);
}

int cgroup_adopt(struct cgroup *cgroup, const char *path, struct error *error)
{
    cgroup_destroy(cgroup);
    snprintf(cgroup->path, sizeof cgroup->path, "%s", path);
    return open_files(cgroup) < 0 ? fail_errno(error, "cannot open %s", path) : 0;
}

static bool write_limit(int fd, uint64_t limit)
{
    if (limit == 0)
        return true;
    char text[24];
    int length = snprintf(text, sizeof text, "%" PRIu64, limit);
    return write(fd, text, (size_t)length) == length;
}

int cgroup_limit(const struct cgroup *cgroup, uint64_t memory_bytes, uint32_t pids,
                 struct error *error)
{
    if (!write_limit(cgroup->files[CGROUP_MEMORY_MAX], memory_bytes) ||
        !write_limit(cgroup->files[CGROUP_PIDS_MAX], MIN(pids, CGROUP_MAX_PIDS)))
        return fail_errno(error, "cannot set the job's limits");
    return 0;
}

/* Moving a process in afterwards would wait for an RCU grace period, which takes milliseconds. */
pid_t cgroup_fork(const struct cgroup *cgroup)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)cgroup->folder};
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

int cgroup_move(const struct cgroup *cgroup, pid_t pid)
{
    return write_small_file(cgroup->folder, "cgroup.procs", "%d", pid);
}

/* Reads the number that follows `key`, or 0 if there is none. */
static uint64_t read_figure(int fd, const char *key)
{
    char text[512];
    ssize_t length = pread(fd, text, sizeof text - 1, 0);
    text[MAX(length, 0)] = '\0';
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

bool cgroup_has_processes(const struct cgroup *cgroup)
{
    return read_figure(cgroup->files[CGROUP_EVENTS], "populated ") != 0;
}

void cgroup_kill(const struct cgroup *cgroup)
{
    write_small_file(cgroup->folder, "cgroup.kill", "1");
}

void cgroup_signal(const struct cgroup *cgroup, int signal)
{
    FILE *list = fdopen(openat(cgroup->folder, "cgroup.procs", O_RDONLY | O_CLOEXEC), "r");
    if (!list)
        return;
    for (char line[16]; fgets(line, sizeof line, list);)
        kill((pid_t)strtol(line, NULL, 10), signal);
    fclose(list);
}

void cgroup_empty(const struct cgroup *cgroup)
{
    struct pollfd change = {.fd = cgroup->files[CGROUP_EVENTS], .events = POLLPRI};
    int64_t deadline_ns = monotonic_ns() + EMPTYING_TIMEOUT_NS;
    while (cgroup_has_processes(cgroup) && monotonic_ns() < deadline_ns) {
        cgroup_kill(cgroup);
        poll(&change, 1, poll_timeout_until(deadline_ns));
    }
}

int64_t cgroup_cpu_ns(const struct cgroup *cgroup)
{
    return (int64_t)read_figure(cgroup->files[CGROUP_CPU_STAT], "usage_usec ") * 1000;
}

uint64_t cgroup_peak_memory(const struct cgroup *cgroup)
{
    return read_figure(cgroup->files[CGROUP_MEMORY_PEAK], "");
}

bool cgroup_ran_out_of_memory(const struct cgroup *cgroup)
{
    return read_figure(cgroup->files[CGROUP_MEMORY_EVENTS], "oom_kill ") > 0;
}

uint64_t cgroup_refused_forks(const struct cgroup *cgroup)
{
    return read_figure(cgroup->files[CGROUP_PIDS_EVENTS], "max ");
}

/* The reset holds only for the descriptor that it was written to. */
void cgroup_reset_peak_memory(struct cgroup *cgroup)
{
    AUTO_CLOSE int peak = openat(cgroup->folder, "memory.peak", O_RDWR | O_CLOEXEC);
    if (peak < 0 || write(peak, "0", 1) != 1)
        return;
    close_fd(&cgroup->files[CGROUP_MEMORY_PEAK]);
    cgroup->files[CGROUP_MEMORY_PEAK] = take_fd(&peak);
}
