#include "mayfly/sharing/view.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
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

static int open_empty_folder(mode_t mode)
{
    char text[8];
    snprintf(text, sizeof text, "%o", mode & ALLPERMS);
    AUTO_CLOSE int system = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (system < 0 || fsconfig(system, FSCONFIG_SET_STRING, "mode", text, 0) < 0 ||
        fsconfig(system, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(system, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

/* What is to be mounted on `target`, for an entry that is no bind. */
static int open_cover(enum view_kind kind, int target, mode_t mode)
{
    const unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC;
    if (kind == VIEW_SEALED)
        return open_tree(target, "", flags | AT_EMPTY_PATH | AT_RECURSIVE);
    return S_ISDIR(mode) ? open_empty_folder(mode) : open_tree(AT_FDCWD, "/dev/null", flags);
}

/* `*tree` gets the new mount, if there is one. */
static int add_entry(int root, const struct view_entry *entry, int *tree, struct error *error)
{
    const char *path = entry->mount.guest.text;
    struct stat top, found = {.st_mode = S_IFDIR};
    if (entry->kind == VIEW_BIND) {
        TRY(*tree = shared_folder_open(&entry->mount, -1, error));
        fstat(*tree, &found);
    }
    AUTO_CLOSE int target = entry->is_optional
                                ? open_in_root(root, path)
                                : open_or_make(root, path, S_ISDIR(found.st_mode), &(int){0});
    if (entry->is_optional ? target < 0 : entry->kind == VIEW_FOLDER && target >= 0)
        return 0;
    errno = -target;
    if (target < 0 || fstat(target, &found) < 0 || fstat(root, &top) < 0)
        return fail_errno(error, "cannot make %s in the container", path);
    if (found.st_dev == top.st_dev && found.st_ino == top.st_ino)
        return fail(error, EINVAL, "cannot mount on %s, which leads to the container's root", path);
    if (entry->kind != VIEW_BIND && (*tree = open_cover(entry->kind, target, found.st_mode)) < 0)
        return fail_errno(error, "cannot cover %s in the container", path);
    if (move_mount(*tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return fail(
            error, errno,
            "cannot mount %s on %s in the container: is one a file, and the other a folder?",
            entry->mount.host.text, path);
    return 0;
}

static int make_read_only(int tree)
{
    struct mount_attr access = {.attr_set = MOUNT_ATTR_RDONLY};
    return mount_setattr(tree, "", AT_EMPTY_PATH, &access, sizeof access);
}

/* A cover stays writable until the later entries have made their mount points in it. */
static int add_entries(int root, const struct view *view, struct error *error)
{
    AUTO_FREE int *trees = calloc(view->count + 1, sizeof *trees);
    if (!trees)
        return fail_errno(error, "cannot list the mounts");
    int status = 0;
    size_t count = 0;
    for (; status == 0 && count < view->count; count++) {
        trees[count] = -1;
        status = add_entry(root, &view->entries[count], &trees[count], error);
        if (view->entries[count].kind == VIEW_BIND)
            close_fd(&trees[count]);
    }
    for (size_t i = 0; i < count; i++) {
        if (trees[i] >= 0 && status == 0 && make_read_only(trees[i]) < 0)
            status =
                fail_errno(error, "cannot make %s read-only", view->entries[i].mount.guest.text);
        close_fd(&trees[i]);
    }
    return status;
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
    TRY(add_entries(root, view, error));
    if ((!view->root.is_writable && make_read_only(root) < 0) || fchdir(root) < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return fail_errno(error, "cannot enter the container's root, %s", view->root.host.text);
    return 0;
}

/* `name` gets a path that leads to what is returned. */
static int open_in_view(pid_t pid, const char *path, struct path *name)
{
    snprintf(name->text, sizeof name->text, "/proc/%d/root", pid);
    AUTO_CLOSE int root = open(name->text, O_PATH | O_CLOEXEC);
    int found = root < 0 ? -errno : open_in_root(root, path);
    snprintf(name->text, sizeof name->text, "/proc/self/fd/%d", found);
    return found;
}

int view_read(pid_t pid, const char *path, struct bytes *content, size_t limit)
{
    struct path name;
    struct stat status;
    AUTO_CLOSE int found = open_in_view(pid, path, &name);
    if (fstat(found, &status) < 0 || !S_ISREG(status.st_mode))
        return -ENOENT;
    AUTO_CLOSE int fd = open(name.text, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : bytes_read(content, fd, limit);
}

int view_resolve(pid_t pid, const char *path, struct path *real, struct error *error)
{
    struct path name;
    AUTO_CLOSE int found = open_in_view(pid, path, &name);
    errno = -found;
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
