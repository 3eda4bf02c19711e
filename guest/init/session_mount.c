/* The request MOUNT. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "guest/init/place.h"
#include "guest/init/session_state.h"
#include "vmm/base/cleanup.h"

#define WHOLE_SHARE "/dev/.mayfly-share"

/* The host enforces read-only. The flag is so that programs can tell. */
static int bind_folder(const struct frame_mount *request, const char *path)
{
    char source[sizeof WHOLE_SHARE + 16];
    snprintf(source, sizeof source, WHOLE_SHARE "/%u", request->number);
    unsigned long flags = MS_NOSUID | MS_NODEV | (request->is_writable ? 0 : MS_RDONLY);
    if (mkdir(WHOLE_SHARE, 0700) < 0 ||
        mount(SHARE_TAG, WHOLE_SHARE, "virtiofs", MS_NOSUID | MS_NODEV, NULL) < 0 ||
        mount(source, path, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | flags, NULL) < 0 ||
        umount2(WHOLE_SHARE, MNT_DETACH) < 0 || rmdir(WHOLE_SHARE) < 0)
        return -errno;
    return 0;
}

/* Only what is missing: a folder of the image keeps its owner and mode. */
static int make_mount_point(const char *path, const struct user *owner)
{
    CLEANUP(place_close) struct place place = PLACE_NONE;
    if (access(path, F_OK) == 0)
        return 0;
    return place_open(&place, path, 0, owner) ?: place_enter(&place, 0755, owner);
}

int session_mount(struct session *session, const struct frame *frame)
{
    struct frame_mount request;
    char path[PATH_MAX];
    frame_read(frame, &request, sizeof request);
    if (!frame_read_text(frame, sizeof request, path, sizeof path) || path[0] != '/')
        return session_refuse_frame(session, frame);
    TRY(session_settle_folders(session));
    errno = -(make_mount_point(path, &session->user) ?: bind_folder(&request, path));
    if (errno)
        return session_blame_request(session,
                                     fail_errno(&session->error, "cannot mount on %s", path));
    return session_reply_done(session);
}
