#include "guest/init/place.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/protocol/frames.h"
#include "vmm/base/cleanup.h"

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)
#define MAX_LINK_HOPS 40

void place_close(struct place *place)
{
    close_fd(&place->folder);
}

int place_give(const struct place *place, const struct user *owner)
{
    int status = fchownat(place->folder, place->name, owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW);
    return status < 0 ? -errno : 0;
}

static int move_to(struct place *place, int folder)
{
    if (folder < 0)
        return -errno;
    close_fd(&place->folder);
    place->folder = folder;
    memcpy(place->name, ".", sizeof ".");
    return 0;
}

/* Only the groups of the place's own user are known. */
static bool may_write(const struct place *place, uid_t uid, const struct stat *target)
{
    const struct user *user = place->user;
    for (size_t i = 0; uid == user->uid && i < user->group_count; i++)
        if (user->groups[i] == target->st_gid && (target->st_mode & S_IWGRP))
            return true;
    return uid == 0 || uid == target->st_uid || (target->st_mode & S_IWOTH);
}

/* With O_DIRECTORY, older releases of gVisor follow a link in spite of O_NOFOLLOW. */
static int enter_real_folder(struct place *place)
{
    struct stat status;
    AUTO_CLOSE int fd = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return S_ISDIR(status.st_mode) ? move_to(place, take_fd(&fd)) : -ENOTDIR;
}

static int hop(struct place *place, mode_t flags, uid_t *link_owner);

static int enter_by_link(struct place *place)
{
    uid_t link_owner = 0;
    struct stat target;
    TRY(hop(place, 0, &link_owner));
    TRY(place_enter(place, 0, NULL));
    if (fstat(place->folder, &target) < 0)
        return -errno;
    return may_write(place, link_owner, &target) ? 0 : PLACE_UNSAFE_LINK;
}

/* With no `owner`, nothing is created. */
int place_enter(struct place *place, mode_t mode, const struct user *owner)
{
    int status = enter_real_folder(place);
    if (status == -ENOENT && owner) {
        if (mkdirat(place->folder, place->name, mode & ACCESSPERMS) == 0)
            TRY(place_give(place, owner));
        else if (errno != EEXIST)
            return -errno;
        status = enter_real_folder(place);
    }
    bool may_follow = (status == -ENOTDIR || status == -ELOOP) && !(mode & ENTRY_THROUGH_NO_LINK);
    return may_follow ? enter_by_link(place) : status;
}

/* Goes to the last name of `path`, which if it is relative starts in the place's folder. */
static int walk(struct place *place, const char *path, mode_t flags, const struct user *owner)
{
    if (path[0] == '/')
        TRY(move_to(place, open("/", FOLDER_FLAGS)));
    for (path += strspn(path, "/"); *path != '\0';) {
        size_t length = strcspn(path, "/");
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        memcpy(place->name, path, length);
        place->name[length] = '\0';
        path += length + strspn(path + length, "/");
        if (*path != '\0')
            TRY(place_enter(place, PLACE_FOLDER_MODE | (flags & ENTRY_THROUGH_NO_LINK), owner));
    }
    return 0;
}

int place_open(struct place *place, const char *path, mode_t flags, const struct user *owner)
{
    place->user = owner;
    return path[0] == '/' ? walk(place, path, flags, owner) : -EINVAL;
}

int place_find(struct place *place, const char *path, mode_t flags, const struct user *user)
{
    place->user = user;
    return path[0] == '/' ? walk(place, path, flags, NULL) : -EINVAL;
}

static bool leaves_folder(const char *target)
{
    return target[0] == '/' || strncmp(target, "../", 3) == 0 || strstr(target, "/../");
}

/* By the link's text, since the kernel would pass further links unchecked, and follow one in /proc
 * to whatever the agent has open. The link is held open, or a job could swap it for its own. */
static int hop(struct place *place, mode_t flags, uid_t *link_owner)
{
    struct stat status;
    AUTO_CLOSE int link = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (link < 0 || fstat(link, &status) < 0)
        return -errno;
    if (!S_ISLNK(status.st_mode))
        return -ENOTDIR;
    if (++place->hops > MAX_LINK_HOPS)
        return -ELOOP;
    *link_owner = status.st_uid;
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof target - 1);
    if (length < 0)
        return -errno;
    target[length] = '\0';
    if ((flags & ENTRY_THROUGH_NO_LINK) && leaves_folder(target))
        return -EROFS;
    return walk(place, target, flags, NULL);
}

int place_follow(struct place *place, mode_t flags)
{
    struct stat status;
    uid_t link_owners[MAX_LINK_HOPS] = {0};
    size_t hops = 0;
    bool exists;
    while ((exists = fstatat(place->folder, place->name, &status, AT_SYMLINK_NOFOLLOW) == 0) &&
           S_ISLNK(status.st_mode)) {
        if (hops == MAX_LINK_HOPS)
            return -ELOOP;
        TRY(hop(place, flags, &link_owners[hops++]));
    }
    if (hops == 0)
        return 0;
    if (exists && !S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EPERM;
    if (!exists && (errno != ENOENT || fstat(place->folder, &status) < 0))
        return -errno;
    while (hops > 0)
        if (!may_write(place, link_owners[--hops], &status))
            return PLACE_UNSAFE_LINK;
    return 0;
}
