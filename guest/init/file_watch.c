#include "guest/init/file_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "guest/init/file_tree.h"
#include "guest/init/stream.h"
#include "guest/protocol/lasting.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define WATCHED \
    (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_MOVE_SELF | IN_ONLYDIR)

struct watched_folder {
    int watch; /* first, so that a number can be looked up as a folder */
    unsigned level;
    char path[]; /* beneath the top, and empty or with a slash at its end */
};

struct file_watch {
    struct channel *channel;
    const char *top;
    unsigned depth;
    int events_fd;
    void *by_watch; /* for tsearch */
};

static int compare_watches(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

static struct watched_folder *folder_of(const struct file_watch *watch, int number)
{
    struct watched_folder **found = tfind(&number, &watch->by_watch, compare_watches);
    return found ? *found : NULL;
}

static void forget(struct file_watch *watch, int number)
{
    AUTO_FREE struct watched_folder *folder = folder_of(watch, number);
    if (folder)
        tdelete(folder, &watch->by_watch, compare_watches);
}

static int report(struct file_watch *watch, enum file_change change, const char *folder,
                  const char *name)
{
    char path[PATH_MAX + NAME_MAX];
    const struct frame_file_event event = {change};
    int length = snprintf(path, sizeof path, "%s%s", folder, name);
    TRY(channel_queue_parts(watch->channel, FRAME_FILE_EVENT, &event, sizeof event, path,
                            (size_t)MIN(length, ENTRY_MAX_PATH)));
    return stream_relieve(watch->channel);
}

/* A folder that `is_new` may have been filled before its watch began, so its entries are news. */
static int add_folder(struct file_watch *watch, const char *parent, const char *name,
                      unsigned level, bool is_new)
{
    char whole[PATH_MAX];
    if (snprintf(whole, sizeof whole, "%s/%s%s", watch->top, parent, name) >= (int)sizeof whole)
        return -ENAMETOOLONG;
    /* gVisor lets anyone watch a folder, so opening it is the check. */
    CLEANUP(file_tree_close) DIR *listing = opendir(whole);
    uint32_t mask = WATCHED | (level ? IN_DONT_FOLLOW : 0);
    int number = listing ? inotify_add_watch(watch->events_fd, whole, mask) : -1;
    if (number < 0)
        return level == 0 || errno == ENOSPC ? -errno : 0;
    forget(watch, number); /* it has been moved */
    struct watched_folder *folder = malloc(sizeof *folder + strlen(parent) + strlen(name) + 2);
    if (!folder)
        return -ENOMEM;
    *folder = (struct watched_folder){number, level};
    stpcpy(stpcpy(stpcpy(folder->path, parent), name), level ? "/" : "");
    if (!tsearch(folder, &watch->by_watch, compare_watches)) {
        free(folder);
        return -ENOMEM;
    }

    bool goes_deeper = level + 1 < watch->depth;
    rewinddir(listing);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", folder->path);
    for (const struct dirent *entry; (goes_deeper || is_new) && (entry = readdir(listing));) {
        if (file_name_is_dots(entry->d_name))
            continue;
        if (is_new)
            TRY(report(watch, CHANGE_CREATE, path, entry->d_name));
        if (goes_deeper && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN))
            TRY(add_folder(watch, path, entry->d_name, level + 1, is_new));
    }
    return 0;
}

static enum file_change change_of(uint32_t mask)
{
    return mask & (IN_CREATE | IN_MOVED_TO) ? CHANGE_CREATE
           : mask & IN_MODIFY               ? CHANGE_WRITE
           : mask & IN_DELETE               ? CHANGE_REMOVE
           : mask & IN_MOVED_FROM           ? CHANGE_RENAME
                                            : CHANGE_CHMOD;
}

/* Returns 1 if the top folder has gone. */
static int take_event(struct file_watch *watch, const struct inotify_event *event)
{
    const struct watched_folder *folder = folder_of(watch, event->wd);
    if (event->mask & IN_Q_OVERFLOW)
        return -EOVERFLOW;
    if (folder && folder->level == 0 && (event->mask & (IN_IGNORED | IN_MOVE_SELF)))
        return 1;
    if (event->mask & IN_IGNORED)
        forget(watch, event->wd);
    if (!folder || event->len == 0)
        return 0;
    enum file_change change = change_of(event->mask);
    TRY(report(watch, change, folder->path, event->name));
    if (change != CHANGE_CREATE || !(event->mask & IN_ISDIR) || folder->level + 1 >= watch->depth)
        return 0;
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", folder->path);
    return add_folder(watch, parent, event->name, folder->level + 1, true);
}

static int turn(struct file_watch *watch)
{
    struct pollfd watched[] = {{.fd = watch->channel->fd, .events = POLLIN},
                               {.fd = watch->events_fd, .events = POLLIN}};
    TRY(stream_flush(watch->channel));
    poll(watched, ARRAY_LENGTH(watched), -1);
    if (watched[0].revents)
        return -ECONNRESET;
    _Alignas(struct inotify_event) char events[16 * 1024];
    ssize_t size = read(watch->events_fd, events, sizeof events);
    int status = 0;
    for (const char *at = events; status == 0 && at < events + size;) {
        const struct inotify_event *event = (const void *)at;
        status = take_event(watch, event);
        at += sizeof *event + event->len;
    }
    return status;
}

int file_watch_run(struct channel *channel, const char *path, unsigned depth)
{
    AUTO_CLOSE int events_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    struct file_watch watch = {channel, path, depth, events_fd, NULL};
    int status = events_fd < 0 ? -errno : add_folder(&watch, "", "", 0, false);
    status = status ?: channel_queue(channel, FRAME_STARTED, NULL, 0);
    while (status == 0)
        status = turn(&watch);
    tdestroy(watch.by_watch, free);
    return MIN(status, 0);
}
