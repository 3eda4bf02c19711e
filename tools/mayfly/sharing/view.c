#include "mayfly/sharing/view.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "mayfly/sharing/folders.h"
#include "vmm/base/cleanup.h"

/* For one mount point: the folders that it lacks, and the links on its way that lead nowhere. */
#define MAX_STEPS 128

/* The image is hostile, and so its links must stay inside it. */
static int open_in_root(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = -1;
    /* The kernel gives up on ".." if anything on the host is mounted or renamed meanwhile. */
    for (int tries = 0; tries < MAX_STEPS && fd < 0 && (tries == 0 || errno == EAGAIN); tries++)
        fd = (int)syscall(SYS_openat2, root, path[0] ? path : "/", &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

/* NOLINTNEXTLINE(misc-no-recursion): `steps` bounds it. */
static int open_or_make(int root, const char *path, bool is_folder, int *steps)
{
    int found = open_in_root(root, path);
    if (found != -ENOENT || ++*steps > MAX_STEPS)
        return found;
    struct path parent, link = {0}, target;
    TRY(path_format(&parent, &(struct error){0}, "/%s", path));
    for (char *last = strchr(parent.text, '\0') - 1; *last == '/' && last > parent.text;)
        *last-- = '\0';
    char *name = strrchr(parent.text, '/');
    *name++ = '\0';
    AUTO_CLOSE int folder = open_or_make(root, parent.text, true, steps);
    TRY(folder);
    if (readlinkat(folder, name, link.text, sizeof link.text - 1) > 0) {
        TRY(path_format(&target, &(struct error){0}, "%s/%s",
                        link.text[0] == '/' ? "" : parent.text, link.text));
        return open_or_make(root, target.text, is_folder, steps);
    }
    if ((is_folder ? mkdirat(folder, name, 0755) : mknodat(folder, name, S_IFREG | 0644, 0)) < 0 &&
        errno != EEXIST)
        return -errno;
    return open_in_root(root, path);
}

static int add_mount(int root, const struct mount *mount, struct error *error)
{
    struct stat source = {.st_mode = S_IFDIR};
    AUTO_CLOSE int tree = -1;
    if (mount->host.text[0]) {
        TRY(tree = shared_folder_open(mount, -1, error));
        fstat(tree, &source);
    }
    AUTO_CLOSE int target =
        open_or_make(root, mount->guest.text, S_ISDIR(source.st_mode), &(int){0});
    errno = -target;
    if (target < 0)
        return fail_errno(error, "cannot make %s in the container", mount->guest.text);
    if (tree >= 0 &&
        move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return fail(
            error, errno,
            "cannot mount %s on %s in the container: is one a file, and the other a folder?",
            mount->host.text, mount->guest.text);
    return 0;
}

int view_enter(const struct view *view, struct error *error)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail_errno(error, "cannot make a mount namespace: run as root, or under podman");
    umask(022);
    struct mount writable = view->root;
    writable.is_writable = true;
    AUTO_CLOSE int root = shared_folder_open(&writable, -1, error);
    TRY(root);
    if (move_mount(root, "", AT_FDCWD, view->root.host.text, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(error, "cannot mount the container's root, %s", view->root.host.text);
    for (size_t i = 0; i < view->count; i++)
        TRY(add_mount(root, &view->mounts[i], error));
    struct mount_attr access = {.attr_set = view->root.is_writable ? 0 : MOUNT_ATTR_RDONLY};
    if (mount_setattr(root, "", AT_EMPTY_PATH, &access, sizeof access) < 0 || fchdir(root) < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return fail_errno(error, "cannot enter the container's root, %s", view->root.host.text);
    return 0;
}

int view_resolve(pid_t pid, const char *path, struct path *real, struct error *error)
{
    struct path name;
    TRY(path_format(&name, error, "/proc/%d/root", pid));
    AUTO_CLOSE int root = open(name.text, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int found = root < 0 ? -errno : open_in_root(root, path);
    errno = -found;
    TRY(path_format(&name, error, "/proc/self/fd/%d", found));
    *real = (struct path){0};
    if (found < 0 || readlink(name.text, real->text, sizeof real->text - 1) < 0)
        return fail_errno(error, "cannot find %s in the container", path);
    return 0;
}

int view_copy(int namespace, struct error *error)
{
    AUTO_CLOSE int home = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (home < 0 || setns(namespace, CLONE_NEWNS) < 0)
        return fail_errno(error, "cannot enter the container's files");
    AUTO_CLOSE int tree =
        open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (tree < 0 || setns(home, CLONE_NEWNS) < 0)
        return fail_errno(error, "cannot copy the container's mounts");
    return take_fd(&tree);
}
