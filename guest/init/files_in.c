#include "guest/init/files_in.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/xattr.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "guest/init/place.h"
#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* For the blocks that a file takes besides its content. */
#define SPARE_BYTES (1 << 20)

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

static int create_file(struct channel *channel, const struct frame_entry *entry,
                       const struct place *place, const struct user *owner)
{
    AUTO_CLOSE int file =
        openat(place->folder, place->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
               entry->mode & ACCESSPERMS);
    if (file < 0)
        return -errno;
    int status =
        fchown(file, owner->uid, owner->gid) < 0 ? -errno : fill_file(channel, file, entry->size);
    if (status < 0)
        unlinkat(place->folder, place->name, 0);
    return status;
}

/* As after any write, the file has lost its capabilities. */
static void copy_attributes(const struct place *from, int to)
{
    AUTO_CLOSE int old =
        openat(from->folder, from->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_FREE char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
    ssize_t length = old < 0 || !names ? 0 : flistxattr(old, names, XATTR_LIST_MAX);
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        char *value = names + XATTR_LIST_MAX;
        ssize_t size = fgetxattr(old, names + at, value, XATTR_SIZE_MAX);
        if (size >= 0 && strcmp(names + at, XATTR_NAME_CAPS) != 0)
            fsetxattr(to, names + at, value, (size_t)size, 0);
    }
}

/* Set-id bits go, or a user who may write anywhere could choose what runs as root. */
static int take_after(int file, const struct place *place, const struct stat *old, mode_t mode)
{
    if (fchown(file, old->st_uid, old->st_gid) < 0)
        return -errno;
    /* The folder's default ACL would admit users whom the old file did not. */
    fremovexattr(file, XATTR_NAME_POSIX_ACL_ACCESS);
    copy_attributes(place, file);
    return fchmod(file, (mode & ENTRY_SETS_MODE ? mode : old->st_mode) & ACCESSPERMS) < 0 ? -errno
                                                                                          : 0;
}

static bool fits_only_in_place_of(const struct stat *old, int file, uint64_t size)
{
    struct statvfs disk;
    if (fstatvfs(file, &disk) < 0)
        return false;
    uint64_t room = disk.f_bavail * disk.f_frsize;
    return room < size + SPARE_BYTES && room + (uint64_t)old->st_blocks * S_BLKSIZE >= size;
}

/* Empties the old file if the new one needs its blocks. Those of a file in the image are not the
 * disk's: opening it to write copies it there, or fails, so the room is measured again. */
static void make_room(const struct place *place, const struct stat *old, int file, uint64_t size)
{
    if (!fits_only_in_place_of(old, file, size))
        return;
    struct stat now;
    AUTO_CLOSE int fd = openat(place->folder, place->name,
                               O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &now) == 0 && now.st_nlink == 1 &&
        fits_only_in_place_of(&now, file, size))
        (void)!ftruncate(fd, 0);
}

/* Through a new file, so that a failure leaves the old one whole. Writing into the old one would
 * also let any user write to /proc and /sys with root's rights. */
static int write_over(struct channel *channel, const struct frame_entry *entry,
                      const struct place *place, const struct stat *old)
{
    char draft[32];
    snprintf(draft, sizeof draft, ".mayfly-%jx", (uintmax_t)realtime_ns());
    AUTO_CLOSE int file = openat(place->folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (file < 0)
        return -errno;
    int status = take_after(file, place, old, entry->mode);
    if (status == 0)
        make_room(place, old, file, entry->size);
    status = status ?: fill_file(channel, file, entry->size);
    if (status == 0 && renameat(place->folder, draft, place->folder, place->name) < 0)
        status = -errno;
    if (status < 0)
        unlinkat(place->folder, draft, 0);
    return status;
}

/* With the user's permissions. They may let it write a file that it cannot replace. */
static int write_as_user(struct channel *channel, const struct frame_entry *entry,
                         const struct place *place, const struct stat *old)
{
    AUTO_CLOSE int file = openat(place->folder, place->name,
                                 O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0)
        return -errno;
    if (old->st_uid == geteuid() && old->st_gid == getegid() &&
        faccessat(place->folder, ".", W_OK, AT_EACCESS) == 0)
        return write_over(channel, entry, place, old);
    if (((entry->mode & ENTRY_SETS_MODE) && fchmod(file, entry->mode & ACCESSPERMS) < 0) ||
        ftruncate(file, 0) < 0)
        return -errno;
    return fill_file(channel, file, entry->size);
}

static int receive_file(struct channel *channel, const struct frame_entry *entry,
                        struct place *place, const struct user *owner)
{
    int status = create_file(channel, entry, place, owner);
    if (status != -EEXIST)
        return status;
    if (entry->mode & ENTRY_WRITES_OVER) {
        struct stat old;
        TRY(place_follow(place, entry->mode));
        bool exists = fstatat(place->folder, place->name, &old, AT_SYMLINK_NOFOLLOW) == 0;
        if (exists && S_ISREG(old.st_mode))
            return (entry->mode & ENTRY_AS_USER ? write_as_user : write_over)(channel, entry, place,
                                                                              &old);
        /* A plain file in place of /dev/null would break every later job. */
        if (exists && (S_ISCHR(old.st_mode) || S_ISBLK(old.st_mode)))
            return -EPERM;
    }
    if (unlinkat(place->folder, place->name, 0) < 0 && errno != ENOENT)
        return -errno;
    return create_file(channel, entry, place, owner);
}

static int receive_link(struct channel *channel, const struct frame_entry *entry,
                        const struct place *place, const struct user *owner)
{
    struct frame frame;
    char target[PATH_MAX];
    TRY(next_data(channel, entry->size, &frame));
    if (frame.size != entry->size || !frame_read_text(&frame, 0, target, sizeof target))
        return -EPROTO;
    if ((unlinkat(place->folder, place->name, 0) < 0 && errno != ENOENT) ||
        symlinkat(target, place->folder, place->name) < 0)
        return -errno;
    return place_give(place, owner);
}

/* Leaves `place` at what was made. */
static int create(struct channel *channel, const struct frame_entry *entry, struct place *place,
                  const struct user *owner)
{
    switch (entry->kind) {
    case ENTRY_FILE:
        return receive_file(channel, entry, place, owner);
    case ENTRY_FOLDER:
        return place_enter(place, entry->mode, owner);
    case ENTRY_LINK:
        return receive_link(channel, entry, place, owner);
    default:
        return -EPROTO;
    }
}

static int receive(struct channel *channel, const struct frame_entry *entry,
                   const struct frame_time *time, const char *path, const struct user *owner)
{
    CLEANUP(place_close) struct place place = PLACE_NONE;
    TRY(place_open(&place, path, entry->mode, owner));
    struct stat before;
    AUTO_CLOSE int timed_folder =
        (entry->mode & ENTRY_KEEPS_FOLDER_TIME) && fstat(place.folder, &before) == 0
            ? fcntl(place.folder, F_DUPFD_CLOEXEC, 0)
            : -1;
    TRY(create(channel, entry, &place, owner));
    /* A folder that was there already may be on a mount that is read-only. */
    if (time)
        set_modified_time(place.folder, place.name, time->modified_ns);
    if (timed_folder >= 0)
        set_modified_time(timed_folder, ".", timespec_to_ns(before.st_mtim));
    return 0;
}

static int make_folder(const char *path, const struct user *owner)
{
    const struct frame_entry folder = {.kind = ENTRY_FOLDER, .mode = PLACE_FOLDER_MODE};
    return receive(NULL, &folder, NULL, path, owner);
}

static int explain(int status, const char *path, struct error *error)
{
    if (status == -ENOSPC)
        return fail(error, ENOSPC, "the sandbox's disk has no room for %.800s; raise --disk", path);
    if (status == PLACE_UNSAFE_LINK)
        return fail(error, EACCES,
                    "cannot create %.800s in the sandbox: Permission denied, since a link leads "
                    "to where its owner may not write",
                    path);
    if (status < 0)
        return fail(error, -status, "cannot create %.800s in the sandbox: %s", path,
                    strerror(-status));
    return 0;
}

int files_in_receive(struct channel *channel, const struct frame_entry *entry,
                     const struct frame_time *time, const char *path, const struct user *owner,
                     struct error *error)
{
    int status = entry->mode & ENTRY_AS_USER ? user_borrow_file_rights(owner) : 0;
    status = status ?: receive(channel, entry, time, path, owner);
    if (entry->mode & ENTRY_AS_USER)
        user_return_file_rights();
    return explain(status, path, error);
}

int files_in_make_folder(const char *path, const struct user *owner, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return 0;
    return explain(make_folder(path, owner), path, error);
}

static int claim(const char *path, const struct user *owner)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return make_folder(path, owner);
    if (owner->uid == 0 || (status.st_uid == owner->uid && status.st_gid == owner->gid) ||
        !S_ISDIR(status.st_mode))
        return 0;
    return lchown(path, owner->uid, owner->gid) < 0 ? -errno : 0;
}

int files_in_claim_job_folders(const struct user *owner, struct error *error)
{
    TRY(explain(claim(JOB_FOLDER, owner), JOB_FOLDER, error));
    /* An earlier job may have filled the disk, and the next one must be able to clear it. */
    int status = claim(JOB_OUT_FOLDER, owner);
    return explain(status == -ENOSPC ? 0 : status, JOB_OUT_FOLDER, error);
}
