#include "mayfly/fronts/service/spare_room.h"

#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "mayfly/common/disk_space.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/units.h"

#define BALLAST_NAME "ballast"
/* A full log, and the growth of the database that emptying it may cause. */
#define MAX_BALLAST_BYTES (8 * MIB)
#define SPARE_PREFIX "/dev/shm/mayfly-log-"
#define DRAFT_NAME "link.draft"

static const char *const linked_names[] = {DATABASE_NAME "-wal", DATABASE_NAME "-shm"};

void ballast_take(int folder)
{
    struct disk_space space;
    struct stat file;
    if (disk_space_read(folder, &space) < 0 ||
        (fstatat(folder, BALLAST_NAME, &file, 0) == 0 && file.st_size > 0))
        return;
    uint64_t size = MIN(space.reserve / 2, MAX_BALLAST_BYTES);
    if (space.room < 2 * size)
        return;
    AUTO_CLOSE int fd = openat(folder, BALLAST_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && posix_fallocate(fd, 0, (off_t)size) != 0)
        ballast_release(folder);
}

void ballast_release(int folder)
{
    /* Some file systems hand out the freed blocks only once that is on disk. */
    if (unlinkat(folder, BALLAST_NAME, 0) == 0)
        fsync(folder);
}

static bool is_link(int folder, const char *name)
{
    struct stat link;
    return fstatat(folder, name, &link, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(link.st_mode);
}

/* Once the host has restarted, anybody could have put anything under that name, even a link to
 * another of our files. Nobody else can replace a file of ours there. */
static int open_linked(int folder, const char *name, int flags)
{
    char path[PATH_MAX] = "";
    struct stat link, file;
    if (readlinkat(folder, name, path, sizeof path - 1) < 0 ||
        fstatat(folder, name, &link, AT_SYMLINK_NOFOLLOW) < 0 || lstat(path, &file) < 0)
        return -1;
    errno = ENOENT;
    bool is_ours = S_ISREG(file.st_mode) && file.st_nlink == 1 && file.st_uid == link.st_uid;
    return is_ours ? open(path, (flags | O_NOFOLLOW) & ~O_CREAT) : -1;
}

static int open_for_sqlite(const char *path, int flags, int mode)
{
    int fd = open(path, flags, mode);
    return fd < 0 && errno == ELOOP ? open_linked(AT_FDCWD, path, flags) : fd;
}

/* SQLite gives an empty log the database's mode, and in /dev/shm no private folder shields it. */
static int chmod_for_sqlite(int fd, mode_t mode)
{
    return fchmod(fd, mode & S_IRWXU);
}

void spare_log_install(void)
{
    sqlite3_vfs *files = sqlite3_vfs_find(NULL);
    files->xSetSystemCall(files, "open", (sqlite3_syscall_ptr)open_for_sqlite);
    files->xSetSystemCall(files, "fchmod", (sqlite3_syscall_ptr)chmod_for_sqlite);
}

bool spare_log_is_used(int folder)
{
    return is_link(folder, linked_names[0]) || is_link(folder, linked_names[1]);
}

int database_file_claim(int folder)
{
    AUTO_CLOSE int fd = openat(folder, DATABASE_NAME, O_RDWR | O_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return -errno;
    return take_fd(&fd);
}

static int copy_if_there(int folder, const char *name, int to)
{
    AUTO_CLOSE int from = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return errno == ENOENT ? 0 : -errno;
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(sendfile(to, from, NULL, GIB))) > 0)
        continue;
    return size < 0 ? -errno : 0;
}

static int replace_with_link(int folder, const char *name, const char *path, uid_t owner)
{
    unlinkat(folder, DRAFT_NAME, 0);
    if (symlinkat(path, folder, DRAFT_NAME) < 0 ||
        fchownat(folder, DRAFT_NAME, owner, (gid_t)-1, AT_SYMLINK_NOFOLLOW) < 0 ||
        renameat(folder, DRAFT_NAME, folder, name) < 0)
        return -errno;
    return 0;
}

static int move_to_memory(int folder, const char *name, uid_t owner)
{
    char path[] = SPARE_PREFIX "XXXXXX";
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int status = fchown(fd, owner, (gid_t)-1) < 0 ? -errno : copy_if_there(folder, name, fd);
    status = status ?: replace_with_link(folder, name, path, owner);
    if (status < 0)
        unlink(path);
    return status;
}

int spare_log_begin(int folder, int claim)
{
    struct stat database;
    if (fstat(claim, &database) < 0)
        return -errno;
    for (size_t i = 0; i < ARRAY_LENGTH(linked_names); i++)
        if (!is_link(folder, linked_names[i]))
            TRY(move_to_memory(folder, linked_names[i], database.st_uid));
    return fsync(folder) < 0 ? -errno : 0;
}

void spare_log_drop_lost(int folder)
{
    for (size_t i = 0; i < ARRAY_LENGTH(linked_names); i++) {
        if (!is_link(folder, linked_names[i]))
            continue;
        AUTO_CLOSE int fd = open_linked(folder, linked_names[i], O_RDWR | O_CLOEXEC);
        if (fd < 0 && (errno == ENOENT || errno == EACCES))
            unlinkat(folder, linked_names[i], 0);
    }
}

struct spare_files spare_files_note(int folder)
{
    struct spare_files files = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(linked_names); i++) {
        char *path = files.paths[i];
        if (readlinkat(folder, linked_names[i], path, sizeof files.paths[i] - 1) < 0 ||
            strncmp(path, SPARE_PREFIX, strlen(SPARE_PREFIX)) != 0 ||
            strchr(path + strlen(SPARE_PREFIX), '/'))
            path[0] = '\0';
    }
    return files;
}

void spare_files_tidy(int folder, const struct spare_files *files)
{
    for (size_t i = 0; i < ARRAY_LENGTH(linked_names); i++)
        if (files->paths[i][0] && !is_link(folder, linked_names[i]))
            unlink(files->paths[i]);
}
