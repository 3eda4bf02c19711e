#include "mayfly/common/beneath.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/openat2.h>
#include <linux/xattr.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

static int open_parent(int folder_fd, const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    AUTO_FREE char *parent = slash ? strndup(path, (size_t)(slash - path)) : strdup(".");
    if (!parent)
        return -ENOMEM;
    struct open_how how = {
        .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    int fd = (int)syscall(SYS_openat2, folder_fd, parent, &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

int beneath_make_folder(int folder_fd, const char *path)
{
    const char *name;
    AUTO_CLOSE int parent = open_parent(folder_fd, path, &name);
    TRY(parent);
    if (mkdirat(parent, name, 0755) == 0)
        return 0;
    struct stat status;
    if (errno != EEXIST || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return S_ISDIR(status.st_mode) ? 0 : -EEXIST;
}

int beneath_parent_time(int folder_fd, const char *path, int64_t *modified_ns)
{
    const char *name;
    struct stat status;
    AUTO_CLOSE int parent = open_parent(folder_fd, path, &name);
    TRY(parent);
    if (fstat(parent, &status) < 0)
        return -errno;
    *modified_ns = timespec_to_ns(status.st_mtim);
    return 0;
}

int beneath_set_time(int folder_fd, const char *path, int64_t modified_ns)
{
    const char *name;
    AUTO_CLOSE int parent = open_parent(folder_fd, path, &name);
    return parent < 0 ? parent : set_modified_time(parent, name, modified_ns);
}

int beneath_set_parent_time(int folder_fd, const char *path, int64_t modified_ns)
{
    const char *name;
    AUTO_CLOSE int parent = open_parent(folder_fd, path, &name);
    return parent < 0 ? parent : set_modified_time(parent, ".", modified_ns);
}

/* Gives the draft the old file's ACL or none, whatever its folder hands down. Says if it could. */
static bool copy_acl(const struct beneath_file *file)
{
    fremovexattr(file->fd, XATTR_NAME_POSIX_ACL_ACCESS);
    AUTO_CLOSE int old = openat(file->parent_fd, file->name,
                                O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_FREE char *acl = malloc(XATTR_SIZE_MAX);
    if (old < 0 || !acl)
        return false;
    ssize_t size = fgetxattr(old, XATTR_NAME_POSIX_ACL_ACCESS, acl, XATTR_SIZE_MAX);
    if (size < 0)
        return errno == ENODATA || errno == ENOTSUP;
    return fsetxattr(file->fd, XATTR_NAME_POSIX_ACL_ACCESS, acl, (size_t)size, 0) == 0;
}

/* The group's bits are the rights of one group, or the mask of an ACL. If either cannot be kept,
 * they must not pass to others. */
static void take_after(const struct beneath_file *file, const struct stat *old)
{
    bool has_group = fchown(file->fd, old->st_uid, old->st_gid) == 0 ||
                     fchown(file->fd, (uid_t)-1, old->st_gid) == 0;
    mode_t mode = old->st_mode & ACCESSPERMS;
    fchmod(file->fd,
           has_group && copy_acl(file) ? mode : (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3);
}

int beneath_file_begin(struct beneath_file *file, int folder_fd, const char *path, mode_t mode)
{
    *file = (struct beneath_file){.fd = -1};
    TRY(file->parent_fd = open_parent(folder_fd, path, &file->name));
    struct stat status;
    bool exists = fstatat(file->parent_fd, file->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return -EEXIST;
    char id[17];
    text_random_id(id, sizeof id - 1);
    snprintf(file->draft, sizeof file->draft, ".mayfly-%s", id);
    file->fd = openat(file->parent_fd, file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                      exists           ? 0600
                      : mode & S_IXUSR ? 0755
                                       : 0644);
    if (file->fd < 0)
        return -errno;
    if (exists)
        take_after(file, &status);
    return 0;
}

int beneath_file_finish(struct beneath_file *file)
{
    if (close(take_fd(&file->fd)) == 0 &&
        renameat(file->parent_fd, file->draft, file->parent_fd, file->name) == 0)
        return 0;
    int status = -errno;
    unlinkat(file->parent_fd, file->draft, 0);
    return status;
}

void beneath_file_close(struct beneath_file *file)
{
    if (file->fd >= 0)
        unlinkat(file->parent_fd, file->draft, 0);
    close_fd(&file->fd);
    close_fd(&file->parent_fd);
}
