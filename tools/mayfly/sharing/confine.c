#include "mayfly/sharing/confine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "mayfly/sharing/filter.h"
#include "mayfly/sharing/view.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC)

int confine_enter(const struct file_server_config *config, struct error *error)
{
    AUTO_CLOSE int cgroup = open(config->cgroup.text, O_PATH | O_CLOEXEC);
    if (config->cgroup.text[0] && (errno = -write_small_file(cgroup, "cgroup.procs", "0")))
        return fail_errno(error, "cannot join the cgroup %s", config->cgroup.text);
    if (config->serves_container)
        return unshare(NAMESPACES) < 0 ? fail_errno(error, "cannot make namespaces") : 0;
    const struct shared_folders *folders = &config->folders;
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWUSER | NAMESPACES) < 0)
        return fail_errno(error, "this host must allow user namespaces, and refuses one");
    errno = -(write_small_file(AT_FDCWD, "/proc/self/setgroups", "deny")
                  ?: write_small_file(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", folders->uid, uid)
                  ?: write_small_file(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", folders->gid, gid));
    return errno ? fail_errno(error, "cannot map the job's ids") : 0;
}

static int mount_folders(const struct shared_folders *folders, struct error *error)
{
    int trees[MAX_MOUNTS];
    for (size_t i = 0; i < folders->count; i++)
        TRY(trees[i] = shared_folder_open(&folders->mounts[i], -1, error));
    if (mount("tmpfs", SHARE_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return fail_errno(error, "cannot mount in a user namespace");
    for (size_t i = 0; i < folders->count; i++) {
        char path[32];
        snprintf(path, sizeof path, SHARE_ROOT "/%zu", i);
        if (mkdir(path, 0755) < 0 ||
            move_mount(trees[i], "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return fail_errno(error, "cannot share %s", folders->mounts[i].host.text);
    }
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(AT_FDCWD, SHARE_ROOT, 0, &read_only, sizeof read_only) < 0)
        return fail_errno(error, "cannot close the root of the shared folders");
    return 0;
}

static int mount_view(int view, struct error *error)
{
    AUTO_CLOSE int tree = view_copy(view, error);
    TRY(tree);
    if (move_mount(tree, "", AT_FDCWD, SHARE_ROOT, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(error, "cannot share the container's files");
    /* virtiofsd makes each file as its guest user, but knows nothing of that user's other groups.
     * The guest's kernel has checked those. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0)
        return fail_errno(error, "cannot pass capabilities on to virtiofsd");
    return 0;
}

/* virtiofsd expects root's, and drops most. They hold only in the new namespaces. */
static int keep_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) < 0)
        return -errno;
    for (size_t i = 0; i < ARRAY_LENGTH(sets); i++)
        sets[i].inheritable = sets[i].permitted;
    if (syscall(SYS_capset, &header, sets) < 0)
        return -errno;
    for (int number = 0; prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0) == 0;)
        number++;
    return 0;
}

int confine_prepare(const struct file_server_config *config, int view, struct error *error)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail_errno(error, "cannot mount in a new namespace");
    TRY(config->serves_container ? mount_view(view, error)
                                 : mount_folders(&config->folders, error));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* It holds a descriptor for each file that the guest remembers. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (config->serves_container)
        return 0;
    if (keep_capabilities() < 0)
        return fail_errno(error, "cannot pass capabilities on to virtiofsd");
    return share_filter_load(WRITER_VIRTIOFSD, error);
}
