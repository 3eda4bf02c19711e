/* Answers FRAME_FILE. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/init/file_info.h"
#include "guest/init/file_tree.h"
#include "guest/init/file_watch.h"
#include "guest/init/place.h"
#include "guest/init/session_state.h"
#include "vmm/base/cleanup.h"

#define MAX_ENTRIES (10 * 1000 * 1000)

static int make(struct session *session, const char *path, mode_t mode)
{
    CLEANUP(place_close) struct place place = PLACE_NONE;
    TRY(place_open(&place, path, mode, &session->user));
    if (mkdirat(place.folder, place.name, mode & ACCESSPERMS) < 0)
        return -errno;
    TRY(place_give(&place, &session->user));
    return file_info_send(&session->channel, place.folder, place.name, path, &session->user);
}

static int find_existing(struct place *place, const char *path, mode_t flags,
                         const struct user *user)
{
    struct stat unused;
    TRY(place_find(place, path, flags, user));
    if (file_name_is_dots(place->name))
        return -EINVAL;
    return fstatat(place->folder, place->name, &unused, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int move(struct session *session, const char *path, const char *destination, mode_t flags)
{
    CLEANUP(place_close) struct place from = PLACE_NONE;
    CLEANUP(place_close) struct place to = PLACE_NONE;
    TRY(find_existing(&from, path, flags, &session->user));
    TRY(place_open(&to, destination, flags, &session->user));
    TRY(file_tree_move(from.folder, from.name, to.folder, to.name, &(unsigned){MAX_ENTRIES}));
    return file_info_send(&session->channel, to.folder, to.name, destination, &session->user);
}

static int remove_path(struct session *session, const char *path, mode_t flags)
{
    CLEANUP(place_close) struct place place = PLACE_NONE;
    TRY(find_existing(&place, path, flags, &session->user));
    return file_tree_remove(place.folder, place.name, &(unsigned){MAX_ENTRIES});
}

static int act(struct session *session, const struct frame_file *request, const char *path,
               const char *destination)
{
    unsigned depth = MAX(MIN(request->depth, FILE_MAX_DEPTH), 1);
    switch (request->action) {
    case FILE_STAT:
        return file_info_send(&session->channel, AT_FDCWD, path, path, &session->user);
    case FILE_LIST:
        return file_info_send_all(&session->channel, path, depth, &session->user);
    case FILE_WATCH:
        return file_watch_run(&session->channel, path, depth);
    case FILE_MAKE:
        return make(session, path, request->mode);
    case FILE_MOVE:
        return move(session, path, destination, request->mode);
    default:
        return remove_path(session, path, request->mode);
    }
}

static int explain(struct session *session, enum file_action action, const char *path,
                   const char *destination, int status)
{
    static const char *const verbs[] = {
        [FILE_STAT] = "find", [FILE_LIST] = "list", [FILE_WATCH] = "watch",
        [FILE_MAKE] = "make", [FILE_MOVE] = "move", [FILE_REMOVE] = "remove"};
    const char *cause =
        status == PLACE_UNSAFE_LINK
            ? "Permission denied, since a link leads to where its owner may not write"
        : status == -EOVERFLOW ? "changes came faster than they were read"
                               : strerror(-status);
    return session_blame_request(
        session, fail(&session->error, status == PLACE_UNSAFE_LINK ? EACCES : -status,
                      "cannot %s %.150s%s%.150s in the sandbox: %s", verbs[action], path,
                      destination ? " to " : "", destination ?: "", cause));
}

int session_file(struct session *session, const struct frame *frame)
{
    struct frame_file request;
    size_t offset = sizeof request;
    frame_read(frame, &request, sizeof request);
    const char *path = frame_next_text(frame, &offset);
    const char *destination = frame_next_text(frame, &offset);
    if (!path || path[0] != '/' || request.action < FILE_STAT || request.action > FILE_REMOVE ||
        !destination != (request.action != FILE_MOVE))
        return session_refuse_frame(session, frame);
    TRY(session_settle_user(session));

    bool as_user = request.action <= FILE_WATCH || (request.mode & ENTRY_AS_USER);
    int status = as_user ? user_borrow_file_rights(&session->user) : 0;
    status = status ?: act(session, &request, path, destination);
    if (as_user)
        user_return_file_rights();
    if (status < 0 && status != -ECONNRESET)
        return explain(session, request.action, path, destination, status);
    return status ?: session_reply_done(session);
}
