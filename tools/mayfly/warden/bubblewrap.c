#include "mayfly/warden/engine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "guest/protocol/frames.h"
#include "guest/protocol/hosted.h"
#include "mayfly/sharing/filter.h"
#include "mayfly/warden/stage.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* The network namespace is the sandbox's own, and so is the setting. */
static int start_loopback(struct error *error)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
        return fail_errno(error, "cannot bring the loopback up");
    write_small_file(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    return 0;
}

static int lend_cgroup(const struct warden_cgroup *cgroup, enum controller controller,
                       struct texts *argv, struct error *error)
{
    struct path jobs;
    TRY(path_format(&jobs, error, "%s/" CGROUP_JOBS, cgroup->folders[controller]));
    if (texts_add(argv, "--bind") < 0 || texts_add(argv, jobs.text) < 0)
        return fail(error, ENOMEM, "out of memory");
    return engine_add_words(argv, error, "/sys/fs/cgroup/%s",
                            cgroup->version == 1 ? controller_names[controller] : "");
}

/* Returns the agent's flag for what it was lent. */
static int lend_cgroups(const struct warden_cgroup *cgroup, struct texts *argv, struct error *error)
{
    if (cgroup->version == 0)
        return 0;
    TRY(lend_cgroup(cgroup, CONTROLLER_MEMORY, argv, error));
    if (cgroup->version == 2)
        return HOSTED_CGROUP_V2;
    TRY(lend_cgroup(cgroup, CONTROLLER_PIDS, argv, error));
    TRY(lend_cgroup(cgroup, CONTROLLER_CPUACCT, argv, error));
    return HOSTED_CGROUP_V1;
}

int bubblewrap_prepare(const struct engine_setting *setting, struct texts *argv,
                       struct error *error)
{
    TRY(start_loopback(error));
    /* The agent keeps its capabilities, and takes them from each job. */
    TRY(engine_add_words(argv, error,
                         "--unshare-pid --as-pid-1 --unshare-uts --hostname " HOST_NAME
                         " --cap-add ALL --clearenv --chdir / --bind " STAGE_ROOT " /"
                         " --proc /proc --dev /dev --mqueue /dev/mqueue"
                         " --perms 1777 --size %" PRIu64 " --tmpfs /dev/shm --remount-ro /dev"
                         " --tmpfs /sys --dir /sys/fs --dir /sys/devices/system"
                         " --ro-bind-try /sys/devices/system/cpu /sys/devices/system/cpu",
                         setting->config->limits.memory_bytes));
    /* For read-only ones too, which an agent that was taken over could mount again. */
    if (setting->folders->count > 0) {
        int filter = share_filter_open(error);
        TRY(MIN(filter, 0) ?: engine_add_words(argv, error, "--seccomp %d", filter));
    }
    int cgroups = lend_cgroups(setting->cgroup, argv, error);
    TRY(cgroups);
    return engine_add_words(
        argv, error, "--remount-ro /sys -- " HOSTED_AGENT " " HOSTED_ARGUMENT " %d",
        HOSTED | HOSTED_FILTER | cgroups | (setting->all_ids ? 0 : HOSTED_ONE_ID));
}
