#include "vmm/jail/isolation.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdint.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

/* Above the ranges of users and containers, and below those that systemd reserves. */
#define FIRST_PRIVATE_ID 0x70000000u
#define PRIVATE_ID_COUNT 0x08000000u
#define NOBODY 65534u

/* Any folder will do as the place to mount the new root, and a host with KVM has this one. */
#define MOUNT_POINT "/dev"

static int status_of(long result)
{
    return result < 0 ? -errno : 0;
}

/* Makes every permitted capability effective, or gives all of them up. */
static int set_capabilities(bool keep)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};
    if (keep)
        TRY(status_of(syscall(SYS_capget, &header, sets)));
    for (size_t i = 0; i < ARRAY_LENGTH(sets); i++)
        sets[i].effective = sets[i].permitted;
    return status_of(syscall(SYS_capset, &header, sets));
}

/* Not through libc, which would try to signal the threads of the process that we were cloned from.
 */
static int become(uid_t id)
{
    TRY(status_of(syscall(SYS_setresgid, id, id, id)));
    return status_of(syscall(SYS_setresuid, id, id, id));
}

/* Each monitor gets an id of its own, so that it shares no quota with any other process. It keeps
 * its capabilities for the steps that follow. */
static int leave_root(void)
{
    uint32_t random;
    TRY(status_of(getrandom(&random, sizeof random, GRND_INSECURE)));
    TRY(status_of(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0)));
    /* Refused only in a user namespace that pins its groups, where they are no privilege. */
    if (syscall(SYS_setgroups, 0, NULL) < 0 && errno != EPERM)
        return -errno;
    int status = become(FIRST_PRIVATE_ID + random % PRIVATE_ID_COUNT);
    if (status == -EINVAL) /* a container that maps only the low ids */
        status = become(NOBODY);
    return status < 0 ? status : set_capabilities(true);
}

int isolation_namespaces_turned_off(void)
{
    static const struct {
        int kind;
        const char *file;
    } quotas[] = {
        {CLONE_NEWUSER, "/proc/sys/user/max_user_namespaces"},
        {CLONE_NEWNS, "/proc/sys/user/max_mnt_namespaces"},
        {CLONE_NEWPID, "/proc/sys/user/max_pid_namespaces"},
        {CLONE_NEWNET, "/proc/sys/user/max_net_namespaces"},
        {CLONE_NEWIPC, "/proc/sys/user/max_ipc_namespaces"},
        {CLONE_NEWUTS, "/proc/sys/user/max_uts_namespaces"},
        {CLONE_NEWCGROUP, "/proc/sys/user/max_cgroup_namespaces"},
    };
    int kinds = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(quotas); i++) {
        char quota[16];
        if (read_small_file(AT_FDCWD, quotas[i].file, quota, sizeof quota) > 0 && quota[0] == '0')
            kinds |= quotas[i].kind;
    }
    return kinds;
}

static int enter_namespace(int kind, int turned_off)
{
    int status = status_of(unshare(kind));
    return status == -ENOSPC && (kind & (turned_off | isolation_namespaces_turned_off())) ? -EPERM
                                                                                          : status;
}

static int empty_root(void)
{
    TRY(status_of(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL)));
    TRY(status_of(mount("mayfly", MOUNT_POINT, "tmpfs",
                        MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0555")));
    TRY(status_of(chdir(MOUNT_POINT)));
    /* This stacks the old root on the new one. A host that runs from its initramfs cannot pivot. */
    if (syscall(SYS_pivot_root, ".", ".") < 0)
        return errno == EINVAL ? status_of(chroot(".")) : -errno;
    return status_of(umount2(".", MNT_DETACH));
}

static int drop_capabilities(void)
{
    /* Ends past the last capability, or at once for a process that never had any. */
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    return set_capabilities(false);
}

void isolation_enter(struct isolation_steps *isolation, bool has_owner_namespaces)
{
    *isolation = (struct isolation_steps){{0}};
    int *status = isolation->status;
    /* The host's quotas cannot be read from within a new user namespace. */
    int turned_off = has_owner_namespaces ? 0 : isolation_namespaces_turned_off();
    bool root = geteuid() == 0 || getuid() == 0;
    if (root)
        status[ISOLATE_IDENTITY] = leave_root();
    /* No id is mapped into it: the monitor needs none, and so can never make another. */
    if (root || !has_owner_namespaces)
        status[ISOLATE_USER_NAMESPACE] = enter_namespace(CLONE_NEWUSER, turned_off);
    if (!has_owner_namespaces) {
        status[ISOLATE_NETWORK_NAMESPACE] = enter_namespace(CLONE_NEWNET, turned_off);
        status[ISOLATE_IPC_NAMESPACE] = enter_namespace(CLONE_NEWIPC, turned_off);
        status[ISOLATE_UTS_NAMESPACE] = enter_namespace(CLONE_NEWUTS, turned_off);
        status[ISOLATE_CGROUP_NAMESPACE] = enter_namespace(CLONE_NEWCGROUP, turned_off);
    }
    int mounts = status[ISOLATE_MOUNT_NAMESPACE] = enter_namespace(CLONE_NEWNS, turned_off);
    status[ISOLATE_EMPTY_ROOT] = mounts < 0 ? mounts : empty_root();
    status[ISOLATE_CAPABILITIES] = drop_capabilities();
    status[ISOLATE_NO_NEW_PRIVILEGES] = status_of(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

bool isolation_is_refusal(int status)
{
    return status == -EPERM || status == -EACCES || status == -EINVAL || status == -ENOSYS;
}

bool isolation_may_skip(enum isolation_step step, int status)
{
    return step != ISOLATE_CAPABILITIES && step != ISOLATE_NO_NEW_PRIVILEGES &&
           isolation_is_refusal(status);
}

const char *isolation_step_name(enum isolation_step step)
{
    static const char *const names[ISOLATE_STEP_COUNT] = {
        [ISOLATE_IDENTITY] = "unprivileged user",
        [ISOLATE_USER_NAMESPACE] = "user namespace",
        [ISOLATE_MOUNT_NAMESPACE] = "mount namespace",
        [ISOLATE_NETWORK_NAMESPACE] = "network namespace",
        [ISOLATE_IPC_NAMESPACE] = "IPC namespace",
        [ISOLATE_UTS_NAMESPACE] = "UTS namespace",
        [ISOLATE_CGROUP_NAMESPACE] = "cgroup namespace",
        [ISOLATE_EMPTY_ROOT] = "empty root",
        [ISOLATE_CAPABILITIES] = "no capabilities",
        [ISOLATE_NO_NEW_PRIVILEGES] = "no new privileges",
    };
    return names[step];
}
