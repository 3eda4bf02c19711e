#include "guest/init/files_in.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)
#define PARENT_MODE 0755

static int give(int parent, const char *name, const struct user *owner)
{
    return fchownat(parent, name, owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

/* Like openat. With O_DIRECTORY, older releases of gVisor follow a link in spite of O_NOFOLLOW. */
static int open_real_folder(int parent, const char *name)
{
    struct stat status;
    AUTO_CLOSE int fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (S_ISDIR(status.st_mode))
        return take_fd(&fd);
    errno = ENOTDIR;
    return -1;
}

/* The agent writes as root, so a link that an earlier job planted must not lead it to a folder
 * that the link's owner could not write to. */
static int follow_link(int parent, const char *name)
{
    struct stat link;
    struct stat target;
    if (fstatat(parent, name, &link, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    AUTO_CLOSE int folder = openat(parent, name, FOLDER_FLAGS);
    if (folder < 0 || fstat(folder, &target) < 0)
        return -errno;
    if (link.st_uid != 0 && link.st_uid != target.st_uid && !(target.st_mode & S_IWOTH))
        return -EACCES;
    return take_fd(&folder);
}

/* Opens the folder `name`, which is created with `mode` if it is missing. */
static int enter(int parent, const char *name, mode_t mode, const struct user *owner)
{
    int folder = open_real_folder(parent, name);
    if (folder < 0 && errno == ENOENT) {
        if (mkdirat(parent, name, mode & ACCESSPERMS) == 0)
            TRY(give(parent, name, owner));
        else if (errno != EEXIST)
            return -errno;
        folder = open_real_folder(parent, name);
    }
    if (folder >= 0)
        return folder;
    bool may_follow = (errno == ENOTDIR || errno == ELOOP) && !(mode & ENTRY_THROUGH_NO_LINK);
    return may_follow ? follow_link(parent, name) : -errno;
}

/* Opens the folder that holds `path`, and gives the last name, which is "." for the root. */
static int open_parent(const char *path, mode_t mode, const struct user *owner,
                       char name[NAME_MAX + 1])
{
    AUTO_CLOSE int folder = open("/", FOLDER_FLAGS);
    if (folder < 0)
        return -errno;
    memcpy(name, ".", sizeof ".");
    for (path += strspn(path, "/"); *path != '\0';) {
        size_t length = strcspn(path, "/");
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        memcpy(name, path, length);
        name[length] = '\0';
        path += length + strspn(path + length, "/");
        if (*path == '\0')
            break;
        int next = enter(folder, name, PARENT_MODE | (mode & ENTRY_THROUGH_NO_LINK), owner);
        TRY(next);
        close(folder);
        folder = next;
    }
    return take_fd(&folder);
}

static int make_folder(const char *path, mode_t mode, const struct user *owner)
{
    char name[NAME_MAX + 1];
    AUTO_CLOSE int parent = open_parent(path, mode, owner, name);
    TRY(parent);
    AUTO_CLOSE int folder = enter(parent, name, mode, owner);
    return MIN(folder, 0);
}

static int next_data(struct channel *channel, uint64_t max, struct frame *frame)
{
    TRY(stream_next(channel, frame));
    return frame->type == FRAME_DATA && frame->size > 0 && frame->size <= max ? 0 : -EPROTO;
}

static int fill_file(struct channel *channel, int file, uint64_t size)
{
    while (size > 0) {
        struct frame frame;
        TRY(next_data(channel, size, &frame));
        TRY(write_all(file, frame.payload, frame.size));
        size -= frame.size;
    }
    return 0;
}

static int receive_file(struct channel *channel, const struct frame_entry *entry, int parent,
                        const char *name, const struct user *owner)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_CLOSE int file = openat(parent, name, flags, entry->mode & ACCESSPERMS);
    if (file < 0 && errno == EEXIST && unlinkat(parent, name, 0) == 0)
        file = openat(parent, name, flags, entry->mode & ACCESSPERMS);
    if (file < 0)
        return -errno;
    int status =
        fchown(file, owner->uid, owner->gid) < 0 ? -errno : fill_file(channel, file, entry->size);
    if (status < 0)
        unlinkat(parent, name, 0);
    return status;
}

static int receive_link(struct channel *channel, const struct frame_entry *entry, int parent,
                        const char *name, const struct user *owner)
{
    struct frame frame;
    char target[PATH_MAX];
    TRY(next_data(channel, entry->size, &frame));
    if (frame.size != entry->size || !frame_read_text(&frame, 0, target, sizeof target))
        return -EPROTO;
    if ((unlinkat(parent, name, 0) < 0 && errno != ENOENT) || symlinkat(target, parent, name) < 0)
        return -errno;
    return give(parent, name, owner);
}

static int receive(struct channel *channel, const struct frame_entry *entry, const char *path,
                   const struct user *owner)
{
    if (path[0] != '/')
        return -EINVAL;
    if (entry->kind == ENTRY_FOLDER)
        return make_folder(path, entry->mode, owner);
    if (entry->kind != ENTRY_FILE && entry->kind != ENTRY_LINK)
        return -EPROTO;
    char name[NAME_MAX + 1];
    AUTO_CLOSE int parent = open_parent(path, entry->mode, owner, name);
    TRY(parent);
    return entry->kind == ENTRY_FILE ? receive_file(channel, entry, parent, name, owner)
                                     : receive_link(channel, entry, parent, name, owner);
}

static int explain(int status, const char *path, struct error *error)
{
    if (status == -ENOSPC)
        return fail(error, ENOSPC, "the sandbox's disk has no room for %.800s; raise --disk", path);
    if (status < 0)
        return fail(error, -status, "cannot create %.800s in the sandbox: %s", path,
                    strerror(-status));
    return 0;
}

int files_in_receive(struct channel *channel, const struct frame_entry *entry, const char *path,
                     const struct user *owner, struct error *error)
{
    return explain(receive(channel, entry, path, owner), path, error);
}

int files_in_make_folder(const char *path, const struct user *owner, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return 0;
    return explain(make_folder(path, PARENT_MODE, owner), path, error);
}

static int claim(const char *path, const struct user *owner)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return make_folder(path, PARENT_MODE, owner);
    if (owner->uid == 0 || (status.st_uid == owner->uid && status.st_gid == owner->gid) ||
        !S_ISDIR(status.st_mode))
        return 0;
    return give(AT_FDCWD, path, owner);
}

int files_in_claim_job_folders(const struct user *owner, struct error *error)
{
    TRY(explain(claim(JOB_FOLDER, owner), JOB_FOLDER, error));
    /* An earlier job may have filled the disk, and the next one must be able to clear it. */
    int status = claim(JOB_OUT_FOLDER, owner);
    return explain(status == -ENOSPC ? 0 : status, JOB_OUT_FOLDER, error);
}
