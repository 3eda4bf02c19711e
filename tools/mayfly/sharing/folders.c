#include "mayfly/sharing/folders.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "vmm/base/cleanup.h"

int shared_folders_read(struct shared_folders *folders, const struct texts *mounts,
                        const char *user, struct error *error)
{
    folders->count = MIN(mounts->count, MAX_MOUNTS);
    for (size_t i = 0; i < folders->count; i++)
        folders->mounts[i] = mount_of(mounts->items[i]);
    return mount_read_owner(user, &folders->uid, &folders->gid, error);
}

bool shared_folders_can_change(const struct shared_folders *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        if (folders->mounts[i].is_writable)
            return true;
    return false;
}

int shared_folder_open(const struct mount *mount, int id_map, struct error *error)
{
    /* The path was real when the policy saw it. A link in it now is some job's doing. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    struct mount_attr limits = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                            (mount->is_writable ? 0 : MOUNT_ATTR_RDONLY),
                                .propagation = MS_PRIVATE};
    struct mount_attr owners = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)id_map};
    const unsigned whole = AT_EMPTY_PATH | (mount->omits_submounts ? 0 : AT_RECURSIVE);
    AUTO_CLOSE int found = (int)syscall(SYS_openat2, AT_FDCWD, mount->host.text, &how, sizeof how);
    AUTO_CLOSE int tree =
        found < 0 ? -1 : open_tree(found, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | whole);
    if (tree < 0 || mount_setattr(tree, "", whole, &limits, sizeof limits) < 0)
        return fail_errno(error, "cannot share %s", mount->host.text);
    if (id_map >= 0 && mount_setattr(tree, "", whole, &owners, sizeof owners) < 0)
        return fail_errno(error,
                          "cannot share %s at this level as root, since its file system must "
                          "allow id-mapped mounts",
                          mount->host.text);
    return take_fd(&tree);
}
