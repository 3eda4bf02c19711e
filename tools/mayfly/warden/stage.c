#include "mayfly/warden/stage.h"

#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "guest/protocol/frames.h"
#include "guest/protocol/hosted.h"
#include "mayfly/common/files.h"
#include "mayfly/image/tree.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* For the agent's copy, and the engine's own few files. */
#define STAGE_OWN_BYTES (2 * MIB)
#define BYTES_PER_INODE (4 * KIB)

static int become_root(bool all_ids, struct error *error)
{
    if ((all_ids && setgroups(0, NULL) < 0) || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return fail_errno(error, "cannot become the sandbox's root");
    umask(0);
    return 0;
}

static int mount_stage(uint64_t disk_bytes, struct error *error)
{
    char options[128];
    uint64_t bytes = disk_bytes + STAGE_OWN_BYTES;
    snprintf(options, sizeof options, "mode=755,size=%" PRIu64 ",nr_inodes=%" PRIu64, bytes,
             (uint64_t)(bytes / BYTES_PER_INODE));
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0 ||
        mkdir(STAGE "/upper", 0755) < 0 || mkdir(STAGE "/work", 0755) < 0 ||
        mkdir(STAGE_ROOT, 0755) < 0)
        return fail_errno(error, "cannot mount a file system in a user namespace");
    /* Engines look their children up in it. */
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return fail_errno(error, "cannot mount /proc, as in a container that hides parts of it");
    return 0;
}

static int mount_root(int lower, struct error *error)
{
    char options[128];
    snprintf(options, sizeof options,
             "lowerdir=/proc/self/fd/%d,upperdir=" STAGE "/upper,workdir=" STAGE "/work,userxattr",
             lower);
    if (mount("overlay", STAGE_ROOT, "overlay", MS_NOSUID | MS_NODEV, options) < 0)
        return fail_errno(error, "cannot mount an overlay, which takes Linux 5.11 or later");
    return 0;
}

/* Engines mount on these, or from them. In an image they could be links to anywhere. */
static int make_real_folders(struct error *error)
{
    static const char *const folders[] = {
        STAGE_ROOT "/proc",    STAGE_ROOT "/dev", STAGE_ROOT "/sys",
        STAGE_ROOT JOB_FOLDER, STAGE_ROOT "/tmp", STAGE_ROOT HOSTED_AGENT_FOLDER,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
        struct stat status;
        if (lstat(folders[i], &status) == 0 && S_ISDIR(status.st_mode))
            continue;
        unlink(folders[i]);
        if (mkdir(folders[i], 0755) < 0)
            return fail_errno(error, "cannot create %s", folders[i] + strlen(STAGE_ROOT));
    }
    return chmod(STAGE_ROOT "/tmp", 01777) < 0 ? fail_errno(error, "cannot open up /tmp") : 0;
}

static int copy_in(int file, const char *path, struct error *error)
{
    AUTO_CLOSE int copy = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0755);
    ssize_t size = copy < 0 ? -1 : 1;
    while (size > 0)
        size = sendfile(copy, file, NULL, GIB);
    return size < 0 ? fail_errno(error, "cannot write %s", path + strlen(STAGE_ROOT)) : 0;
}

int stage_build(const struct warden_config *config, bool all_ids, struct error *error)
{
    /* Paths are opened first: the sandbox's root may have no right to them. */
    AUTO_CLOSE int agent = open(config->agent.text, O_RDONLY | O_CLOEXEC);
    if (agent < 0)
        return fail_errno(error, "cannot open %s", config->agent.text);
    AUTO_CLOSE int tree = open(config->tree.text, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int lower = openat(tree, TREE_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int owners = openat(tree, TREE_OWNERS, O_RDONLY | O_CLOEXEC);
    if (lower < 0 || owners < 0)
        return fail(error, EIO, "%s is damaged: remove it, and it is made again",
                    config->tree.text);
    TRY(become_root(all_ids, error));
    TRY(mount_stage(config->limits.disk_bytes, error));
    TRY(mount_root(lower, error));
    TRY(make_real_folders(error));
    remove_all(AT_FDCWD, STAGE_ROOT HOSTED_OWNERS);
    remove_all(AT_FDCWD, STAGE_ROOT HOSTED_AGENT);
    /* gVisor can keep owners that the host has no ids for. */
    if (all_ids || config->engine == ENGINE_RUNSC)
        TRY(copy_in(owners, STAGE_ROOT HOSTED_OWNERS, error));
    return copy_in(agent, STAGE_ROOT HOSTED_AGENT, error);
}

int stage_try(bool all_ids, struct error *error)
{
    TRY(become_root(all_ids, error));
    TRY(mount_stage(MIB, error));
    AUTO_CLOSE int lower = open(STAGE_ROOT, O_PATH | O_CLOEXEC);
    return mount_root(lower, error);
}
