#include "guest/init/file_info.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/init/file_tree.h"
#include "guest/init/stream.h"
#include "guest/protocol/lasting.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

struct file_lister {
    struct channel *channel;
    const struct user *user;
    /* Neighbours mostly have the same owner. */
    bool has_names;
    uid_t uid;
    gid_t gid;
    struct owner_names names;
};

static void name_owner(struct file_lister *lister, const struct frame_file_info *info)
{
    if (!lister->has_names || lister->uid != info->uid || lister->gid != info->gid)
        lister->names = user_name_owner(info->uid, info->gid);
    lister->has_names = true;
    lister->uid = info->uid;
    lister->gid = info->gid;
}

/* Returns 1 for a folder. */
static int describe(struct file_lister *lister, int folder, const char *name, const char *path)
{
    struct stat status, followed;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    const struct user *user = lister->user;
    struct frame_file_info info = {
        .mode = status.st_mode,
        .uid = user->is_alias && status.st_uid == user->uid ? user->alias_uid : status.st_uid,
        .gid = user->is_alias && status.st_gid == user->gid ? user->alias_gid : status.st_gid,
        .size = (uint64_t)status.st_size,
        .modified_ns = timespec_to_ns(status.st_mtim),
    };
    char target[PATH_MAX] = "";
    if (S_ISLNK(status.st_mode) && readlinkat(folder, name, target, sizeof target - 1) > 0 &&
        fstatat(folder, name, &followed, 0) == 0)
        info.target_mode = followed.st_mode;
    name_owner(lister, &info);

    char texts[2 * PATH_MAX + sizeof lister->names];
    int size = snprintf(texts, sizeof texts, "%.*s%c%s%c%s%c%s", ENTRY_MAX_PATH, path, 0,
                        lister->names.user, 0, lister->names.group, 0, target);
    TRY(channel_queue_parts(lister->channel, FRAME_FILE_INFO, &info, sizeof info, texts,
                            (size_t)size + 1));
    return stream_relieve(lister->channel) ?: S_ISDIR(status.st_mode);
}

int file_info_send(struct channel *channel, int folder, const char *name, const char *path,
                   const struct user *user)
{
    int status =
        describe(&(struct file_lister){.channel = channel, .user = user}, folder, name, path);
    return MIN(status, 0);
}

static int is_wanted(const struct dirent *entry)
{
    return !file_name_is_dots(entry->d_name);
}

static int list(struct file_lister *lister, int folder, const char *path, unsigned depth);

static int list_entry(struct file_lister *lister, int folder, const char *parent, const char *name,
                      unsigned depth)
{
    char path[ENTRY_MAX_PATH + 1];
    const char *slash = parent[strlen(parent) - 1] == '/' ? "" : "/";
    if (snprintf(path, sizeof path, "%s%s%s", parent, slash, name) >= (int)sizeof path)
        return -ENAMETOOLONG;
    int is_folder = describe(lister, folder, name, path);
    if (is_folder <= 0 || depth == 1)
        return is_folder == -ENOENT ? 0 : MIN(is_folder, 0);
    CLEANUP(file_tree_close) DIR *inner = file_tree_open(folder, name);
    int status = inner ? list(lister, dirfd(inner), path, depth - 1) : 0;
    return status == -EACCES || status == -ENOENT ? 0 : status;
}

static int list(struct file_lister *lister, int folder, const char *path, unsigned depth)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_wanted, alphasort);
    int status = count < 0 ? -errno : 0;
    for (int i = 0; i < count; free(entries[i++]))
        status = status ?: list_entry(lister, folder, path, entries[i]->d_name, depth);
    return status;
}

int file_info_send_all(struct channel *channel, const char *path, unsigned depth,
                       const struct user *user)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    return list(&(struct file_lister){.channel = channel, .user = user}, folder, path, depth);
}
