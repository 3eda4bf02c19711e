/* The life of a monitor process. What is said to it while it lives is in requests.c. */
#include "vmm/api/monitor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/kvm.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "vmm/api/cgroup.h"
#include "vmm/api/spawn.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"
#include "vmm/base/io.h"

#define MAX_ARGUMENTS 40
#define MAX_FDS 17
#define SEND_TIMEOUT_SECONDS 30

static const struct monitor no_monitor = {.control_fd = -1, .pidfd = -1, .cgroup_fd = -1};

/* The kernel frees namespaces late, and 6.1 only one for each RCU period, so a fast run of jobs can
 * use up the quota for a moment. Each try leaves it more to free, so they grow rare. */
#define MIN_NAMESPACE_PAUSE_MS 25
#define MAX_NAMESPACE_PAUSE_MS 3200

/* A command line, and the descriptors that go with it: fds[N] becomes number N. */
struct monitor_launch {
    const char *argv[MAX_ARGUMENTS];
    char values[MAX_ARGUMENTS][24];
    size_t argc;
    int fds[MAX_FDS];
    int fd_count;
    const char *program;
    uint64_t max_file_bytes;
    int status; /* written by the child if it cannot exec */
};

static void add_word(struct monitor_launch *launch, const char *word)
{
    launch->argv[launch->argc++] = word;
}

static void add_number(struct monitor_launch *launch, const char *flag, const char *prefix,
                       uint64_t number)
{
    char *value = launch->values[launch->argc];
    snprintf(value, sizeof launch->values[0], "%s%" PRIu64, prefix, number);
    add_word(launch, flag);
    add_word(launch, value);
}

static void add_file(struct monitor_launch *launch, const char *flag, int fd)
{
    if (fd < 0)
        return;
    add_number(launch, flag, "fd:", (uint64_t)launch->fd_count);
    launch->fds[launch->fd_count++] = fd;
}

static void describe_machine(struct monitor_launch *launch, const struct monitor_config *config)
{
    add_number(launch, "--memory", "", config->memory_bytes);
    add_number(launch, "--cpus", "", config->cpus);
    add_file(launch, "--kernel", config->kernel_fd);
    add_file(launch, "--initrd", config->initrd_fd);
    if (config->cmdline && config->restore_fd < 0) {
        add_word(launch, "--cmdline");
        add_word(launch, config->cmdline);
    }
    add_file(launch, "--restore", config->restore_fd);
    add_file(launch, "--read-only-disk", config->image_fd);
    add_file(launch, "--cow-disk", config->scratch_overlay_fd);
    add_file(launch, "--cow-base", config->scratch_base_fd);
    add_file(launch, "--cow-grants", config->scratch_grants_fd);
    if (config->file_server) {
        add_number(launch, "--file-server", "fd:", (uint64_t)launch->fd_count);
        for (int part = 0; part < FILE_LINK_PARTS; part++)
            launch->fds[launch->fd_count++] = config->file_server->fds[part];
    }
    add_file(launch, "--tap", config->tap_fd ? *config->tap_fd : -1);
    add_file(launch, "--console", config->console_fd);
    if (config->console_fd < 0) {
        add_word(launch, "--console");
        add_word(launch, "none");
    }
    if (config->no_io_uring)
        add_word(launch, "--no-io-uring");
    if (config->page_list > 0)
        add_number(launch, "--page-list", "", config->page_list);
    if (config->watch_pages)
        add_word(launch, "--watch-pages");
    if (config->paused)
        add_word(launch, "--paused");
}

/* The hard limit too, and before the monitor's first instruction, so that it has no say in this. */
static int limit_file_size(uint64_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) < 0)
        return -errno;
    limit = (struct rlimit){MIN(limit.rlim_cur, bytes), MIN(limit.rlim_max, bytes)};
    return setrlimit(RLIMIT_FSIZE, &limit) < 0 ? -errno : 0;
}

static int exec_monitor(const struct spawn *spawn, struct monitor_launch *launch)
{
    /* All move out of the way first, since one may hold the number that another is to get. */
    int count = launch->fd_count;
    for (int i = 0; i < count; i++)
        if (launch->fds[i] < count && (launch->fds[i] = fcntl(launch->fds[i], F_DUPFD, count)) < 0)
            return -errno;
    for (int i = 0; i < count; i++)
        if (dup2(launch->fds[i], i) < 0)
            return -errno;
    if (close_range((unsigned)count, ~0u, CLOSE_RANGE_CLOEXEC) < 0)
        return -errno;
    if (launch->max_file_bytes > 0)
        TRY(limit_file_size(launch->max_file_bytes));
    TRY(spawn_prepare_exec(spawn));
    /* Still as the owner's user, who can reach the file. The monitor gives up root by itself. */
    execve(launch->program, (char *const *)launch->argv, (char *const[]){NULL});
    return -errno;
}

static int child_main(struct spawn *spawn)
{
    struct monitor_launch *launch = spawn->context;
    launch->status = exec_monitor(spawn, launch);
    return EXIT_FAILURE;
}

static int start_process(struct monitor *monitor, const struct monitor_config *config,
                         struct error *error)
{
    /* Not even standard error is shared: a monitor that was taken over must not reach a terminal.
     */
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return fail_errno(error, "cannot open /dev/null");
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot make the monitor's control socket");
    monitor->control_fd = pair[0];
    AUTO_CLOSE int far_end = pair[1];
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
    if (setsockopt(pair[0], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0)
        return fail_errno(error, "cannot set a timeout on the monitor's control socket");

    struct monitor_launch launch = {.fds = {null, null, null},
                                    .fd_count = 3,
                                    .program = config->program,
                                    .max_file_bytes = config->max_file_bytes};
    add_word(&launch, "mayfly-vmm");
    add_file(&launch, "--control", far_end);
    describe_machine(&launch, config);

    struct spawn spawn = {.child = child_main,
                          .context = &launch,
                          .cgroup_fd = monitor->cgroup_fd,
                          .may_share_namespaces = config->may_share_namespaces};
    int status = spawn_start(&spawn);
    for (int ms = MIN_NAMESPACE_PAUSE_MS; status == -ENOSPC && ms <= MAX_NAMESPACE_PAUSE_MS;
         ms *= 2) {
        poll(NULL, 0, ms);
        status = spawn_start(&spawn);
    }
    if (status == -ENOSPC)
        return fail(
            error, ENOSPC,
            "cannot start the monitor: out of namespaces; raise the limits in /proc/sys/user");
    if (status == 0) {
        monitor->pid = spawn.pid;
        monitor->pidfd = spawn.pidfd;
        status = launch.status;
    }
    errno = -status;
    return status < 0 ? fail_errno(error, "cannot start the monitor %s", config->program) : 0;
}

static int make_cgroup(struct monitor *monitor, const struct monitor_config *config,
                       struct error *error)
{
    CLEANUP(cgroup_parent_close) struct cgroup_parent parent;
    int status = cgroup_parent_open(&parent, error);
    if (status < 0)
        return status == -ENOTSUP ? 0 : status;
    cgroup_sweep(&parent, false);
    TRY(cgroup_create(&parent, monitor, config->memory_bytes, config->cpus, error));
    return cgroup_allow_file(monitor, config->scratch_overlay_fd, error);
}

void monitor_kill(const struct monitor *monitor)
{
    if (monitor->pid > 0)
        pidfd_send_signal(monitor->pidfd, SIGKILL, NULL, 0);
}

int monitor_suspend(const struct monitor *monitor, bool suspends)
{
    siginfo_t change;
    if (pidfd_send_signal(monitor->pidfd, suspends ? SIGSTOP : SIGCONT, NULL, 0) < 0)
        return -errno;
    if (suspends)
        waitid(P_PIDFD, (id_t)monitor->pidfd, &change, WSTOPPED | WEXITED | WNOWAIT);
    return 0;
}

bool monitor_stop(struct monitor *monitor)
{
    bool is_killed = monitor->pid > 0 && pidfd_send_signal(monitor->pidfd, SIGKILL, NULL, 0) == 0;
    close_fd(&monitor->control_fd);
    close_fd(&monitor->cgroup_fd);
    return is_killed;
}

static void release(struct monitor *monitor, bool wait)
{
    monitor_stop(monitor);
    if (monitor->pid > 0 && wait)
        spawn_reap(monitor->pidfd);
    if (monitor->cgroup[0] && wait)
        rmdir(monitor->cgroup);
    close_fd(&monitor->pidfd);
    *monitor = no_monitor;
}

int monitor_check_host(struct error *error)
{
    if (!host_has_virtualization())
        return fail(error, ENOTSUP,
                    "this machine has no hardware virtualization (its CPU " NO_VIRTUALIZATION_SIGN
                    ")");
    TRY(check_page_size(error));
    AUTO_CLOSE int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm >= 0 && ioctl(kvm, KVM_GET_API_VERSION, 0) == KVM_API_VERSION)
        return 0;
    if (kvm >= 0)
        return fail(error, ENODEV,
                    "/dev/kvm is not a KVM device: " KVM_REMEDY ", or in a container "
                    "pass the real device in");
    if (errno == EACCES)
        return fail(error, EACCES,
                    "this user may not open /dev/kvm: join the kvm group (sudo usermod -aG kvm "
                    "$USER) and log in again");
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return fail(error, errno,
                    "there is no /dev/kvm: " KVM_REMEDY ", or in a container pass the device in");
    return fail_errno(error, "cannot open /dev/kvm");
}

int monitor_start(struct monitor *monitor, const struct monitor_config *config, struct error *error)
{
    *monitor = no_monitor;
    if (config->cpus < 1 || config->cpus > MONITOR_MAX_CPUS)
        return fail(error, EINVAL, "a machine has from 1 to %d CPUs, not %u", MONITOR_MAX_CPUS,
                    config->cpus);
    int status = make_cgroup(monitor, config, error);
    if (status == 0)
        status = start_process(monitor, config, error);
    if (status < 0)
        release(monitor, true);
    return status;
}

int64_t monitor_cpu_ns(const struct monitor *monitor)
{
    clockid_t clock;
    struct timespec used;
    if (monitor->pid <= 0 || clock_getcpuclockid(monitor->pid, &clock) != 0)
        return -ESRCH;
    if (clock_gettime(clock, &used) < 0)
        return -errno;
    return used.tv_sec * NS_PER_SECOND + used.tv_nsec;
}

uint64_t monitor_memory_bytes(const struct monitor *monitor)
{
    char text[128], path[32];
    if (monitor->cgroup_fd >= 0 &&
        read_small_file(monitor->cgroup_fd, "memory.current", text, sizeof text) > 0)
        return strtoull(text, NULL, 10);
    /* Pages of files, such as the template, are not the monitor's to free. */
    uint64_t resident, of_files;
    snprintf(path, sizeof path, "/proc/%d/statm", monitor->pid);
    if (read_small_file(AT_FDCWD, path, text, sizeof text) < 0 ||
        sscanf(text, "%*u %" SCNu64 " %" SCNu64, &resident, &of_files) != 2)
        return UINT64_MAX;
    return (resident - of_files) * (uint64_t)getpagesize();
}

void monitor_destroy(struct monitor *monitor)
{
    if (monitor->pid > 0)
        release(monitor, true);
}

void monitor_abandon(struct monitor *monitor)
{
    if (monitor->pid > 0)
        release(monitor, false);
}

unsigned monitor_collect_garbage(void)
{
    struct error ignored;
    CLEANUP(cgroup_parent_close) struct cgroup_parent parent;
    return cgroup_parent_open(&parent, &ignored) < 0 ? 0 : cgroup_sweep(&parent, true);
}
