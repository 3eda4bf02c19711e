#include "guest/init/file_tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

/* Each level holds descriptors. */
#define MAX_DEPTH 200

/* O_NONBLOCK, in case a running job has just swapped the file for a FIFO. With O_DIRECTORY, older
 * releases of gVisor follow a link in spite of O_NOFOLLOW. */
#define READ_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

DIR *file_tree_open(int parent, const char *name)
{
    AUTO_CLOSE int fd = openat(parent, name, READ_FLAGS);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (folder)
        take_fd(&fd);
    return folder;
}

void file_tree_close(DIR **folder)
{
    if (*folder)
        closedir(TAKE(*folder));
}

bool file_name_is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static const char *next_name(DIR *folder, unsigned *budget)
{
    for (const struct dirent *entry; *budget > 0 && (entry = readdir(folder));) {
        --*budget;
        if (!file_name_is_dots(entry->d_name))
            return entry->d_name;
    }
    return NULL;
}

static int remove_at(int parent, const char *name, unsigned depth, unsigned *budget)
{
    if (unlinkat(parent, name, 0) == 0)
        return 0;
    if (errno != EISDIR || depth == MAX_DEPTH)
        return errno == EISDIR ? -ELOOP : -errno;
    CLEANUP(file_tree_close) DIR *folder = file_tree_open(parent, name);
    int first_failure = folder ? 0 : -errno;
    for (const char *inner; folder && (inner = next_name(folder, budget));) {
        int status = remove_at(dirfd(folder), inner, depth + 1, budget);
        first_failure = first_failure ?: status == -ENOENT ? 0 : status;
    }
    return unlinkat(parent, name, AT_REMOVEDIR) == 0 ? 0 : first_failure ?: -errno;
}

int file_tree_remove(int parent, const char *name, unsigned *budget)
{
    return remove_at(parent, name, 0, budget);
}

/* A user who may not give a file away keeps it. Set-id bits go, as after any copy. */
static int take_after(int copy, const struct stat *original)
{
    (void)!fchown(copy, original->st_uid, original->st_gid);
    const struct timespec times[] = {original->st_atim, original->st_mtim};
    return fchmod(copy, original->st_mode & (ACCESSPERMS | S_ISVTX)) < 0 ||
                   futimens(copy, times) < 0
               ? -errno
               : 0;
}

static int copy_link(int from_parent, const char *from, int to_parent, const char *to)
{
    struct stat status;
    char target[PATH_MAX] = "";
    AUTO_CLOSE int link = openat(from_parent, from, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (link < 0 || fstat(link, &status) < 0 ||
        readlinkat(link, "", target, sizeof target - 1) < 0 || symlinkat(target, to_parent, to) < 0)
        return -errno;
    (void)!fchownat(to_parent, to, status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW);
    return 0;
}

static int copy_file(int original, const struct stat *status, int to_parent, const char *to)
{
    AUTO_CLOSE int copy = openat(to_parent, to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return -errno;
    ssize_t copied;
    while ((copied = sendfile(copy, original, NULL, INT32_MAX / 2)) > 0)
        continue;
    return copied < 0 ? -errno : take_after(copy, status);
}

static int copy_at(int from_parent, const char *from, int to_parent, const char *to, unsigned depth,
                   unsigned *budget)
{
    struct stat status;
    AUTO_CLOSE int original = openat(from_parent, from, READ_FLAGS);
    if (original < 0)
        return errno == ELOOP ? copy_link(from_parent, from, to_parent, to) : -errno;
    if (fstat(original, &status) < 0)
        return -errno;
    if (S_ISREG(status.st_mode))
        return copy_file(original, &status, to_parent, to);
    if (!S_ISDIR(status.st_mode) || depth == MAX_DEPTH)
        return S_ISDIR(status.st_mode) ? -ELOOP : -EXDEV;

    if (mkdirat(to_parent, to, 0700) < 0)
        return -errno;
    CLEANUP(file_tree_close) DIR *copy = file_tree_open(to_parent, to);
    CLEANUP(file_tree_close) DIR *folder = copy ? file_tree_open(original, ".") : NULL;
    if (!folder)
        return -errno;
    /* A job may have put another folder in the new one's place, to be given to itself. */
    struct stat made;
    if (fstat(dirfd(copy), &made) < 0 || made.st_uid != geteuid() || (made.st_mode & 077))
        return -EEXIST;
    for (const char *inner; (inner = next_name(folder, budget));)
        TRY(copy_at(dirfd(folder), inner, dirfd(copy), inner, depth + 1, budget));
    return *budget > 0 ? take_after(dirfd(copy), &status) : -E2BIG;
}

int file_tree_move(int from_parent, const char *from, int to_parent, const char *to,
                   unsigned *budget)
{
    if (renameat(from_parent, from, to_parent, to) == 0)
        return 0;
    if (errno != EXDEV || faccessat(from_parent, ".", W_OK, AT_EACCESS) < 0)
        return -errno;
    char draft[32];
    snprintf(draft, sizeof draft, ".mayfly-%jx", (uintmax_t)realtime_ns());
    unsigned copy_budget = *budget;
    int status = copy_at(from_parent, from, to_parent, draft, 0, &copy_budget);
    if (status == 0 && renameat(to_parent, draft, to_parent, to) < 0)
        status = -errno;
    if (status == 0)
        return file_tree_remove(from_parent, from, budget);
    file_tree_remove(to_parent, draft, budget);
    return status;
}
