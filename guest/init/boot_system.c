#include "guest/init/boot.h"

#include <fcntl.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "guest/init/cgroup.h"
#include "guest/init/loopback.h"
#include "guest/init/name_files.h"
#include "guest/protocol/frames.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static const struct kernel_mount {
    const char *path;
    const char *type;
    unsigned long flags;
    const char *options;
} kernel_mounts[] = {
    {"/proc", "proc", INERT, NULL},
    {"/sys", "sysfs", INERT, NULL},
    {CGROUP_ROOT, "cgroup2", INERT, NULL},
    {"/dev", "devtmpfs", MS_NOSUID, "mode=755"},
    {"/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    /* What a job keeps here counts against its memory limit, which is bound enough. */
    {"/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777,size=100%"},
    {"/dev/mqueue", "mqueue", INERT, NULL},
};

static const struct device_link {
    const char *path;
    const char *target;
} device_links[] = {
    {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
};

/* As udev leaves them. */
static const char *const open_devices[] = {"/dev/fuse", "/dev/net/tun"};

static const struct kernel_setting {
    const char *path;
    const char *value;
} settings[] = {
    /* The kernel never picks the agent when memory runs out. */
    {"/proc/self/oom_score_adj", "-1000"},
    /* Too large an allocation meets the job's limit, whatever the size of the VM. */
    {"/proc/sys/vm/overcommit_memory", "1"},
    /* Likewise, the job's limit on processes is the one that counts. */
    {"/proc/sys/kernel/threads-max", "1000000"},
    /* The kernel scales these to the VM's small memory, but --memory pays for them anyway. */
    {"/proc/sys/fs/file-max", "9223372036854775807"},
    {"/proc/sys/fs/inotify/max_user_instances", "8192"},
    {"/proc/sys/fs/inotify/max_user_watches", "1048576"},
    /* An idle clone should not wake twice a second to tidy up. */
    {"/proc/sys/vm/compaction_proactiveness", "0"},
    {"/proc/sys/vm/stat_interval", "60"},
    /* Or each CPU would keep up to an eighth of memory after a peak, which the host never gets
       back. */
    {"/proc/sys/vm/percpu_pagelist_high_fraction", "256"},
    /* Calls that a job may make without root, since the VM is the boundary. */
    {"/proc/sys/vm/unprivileged_userfaultfd", "1"},
    {"/proc/sys/kernel/perf_event_paranoid", "1"},
    {"/proc/sys/kernel/unprivileged_bpf_disabled", "0"},
    {"/proc/sys/kernel/unprivileged_userns_clone", "1"},
    {"/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"},
    {"/proc/sys/net/ipv4/ping_group_range", "0 2147483647"},
    /* As distributions set them. */
    {"/proc/sys/fs/protected_hardlinks", "1"},
    {"/proc/sys/fs/protected_symlinks", "1"},
    {"/proc/sys/vm/max_map_count", "1048576"},
};

static int mount_kernel_file_systems(struct error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(kernel_mounts); i++) {
        const struct kernel_mount *entry = &kernel_mounts[i];
        if ((mkdir(entry->path, 0755) < 0 && errno != EEXIST) ||
            mount(entry->type, entry->path, entry->type, entry->flags, entry->options) < 0)
            return fail_errno(error, "cannot mount %s", entry->path);
    }
    return 0;
}

static int complete_devices(struct error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(device_links); i++)
        if (symlink(device_links[i].target, device_links[i].path) < 0)
            return fail_errno(error, "cannot create %s", device_links[i].path);
    for (size_t i = 0; i < ARRAY_LENGTH(open_devices); i++)
        if (chmod(open_devices[i], 0666) < 0 && errno != ENOENT)
            return fail_errno(error, "cannot open up %s", open_devices[i]);
    return 0;
}

/* A kernel that lacks a setting lacks the feature or the restriction behind it. */
static int apply_settings(struct error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(settings); i++) {
        int status = write_small_file(AT_FDCWD, settings[i].path, "%s", settings[i].value);
        if (status < 0 && status != -ENOENT)
            return fail(error, -status, "cannot set %s: %s", settings[i].path, strerror(-status));
    }
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 524288}) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
        return fail_errno(error, "cannot set resource limits");
    return 0;
}

static int provide_files(struct error *error)
{
    struct stat status;
    if ((mkdir("/tmp", 01777) < 0 && errno != EEXIST) || stat("/tmp", &status) < 0 ||
        ((status.st_mode & ALLPERMS) != 01777 && chmod("/tmp", 01777) < 0))
        return fail_errno(error, "cannot create /tmp");
    name_files_provide();
    return 0;
}

static int start_network(struct error *error)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
        return fail_errno(error, "cannot bring the loopback up");
    loopback_add_own_addresses();
    if (sethostname(HOST_NAME, strlen(HOST_NAME)) < 0)
        return fail_errno(error, "cannot set the host name");
    return 0;
}

/* Without a console the kernel opens none, and a job's pipes would take their numbers. */
static int fill_standard_descriptors(struct error *error)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return fail_errno(error, "cannot open /dev/null");
    return 0;
}

int boot_set_up_system(struct error *error)
{
    TRY(mount_kernel_file_systems(error));
    TRY(fill_standard_descriptors(error));
    TRY(complete_devices(error));
    TRY(apply_settings(error));
    TRY(provide_files(error));
    TRY(start_network(error));
    return cgroup_enable_controllers(error);
}
