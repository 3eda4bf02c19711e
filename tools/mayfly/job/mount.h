/* A folder of the host's that a sandbox shares. A list of them is a struct texts, with each spelled
 * HOSTDIR:GUESTDIR:ro or :rw, and with a real path for HOSTDIR. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "mayfly/common/places.h"
#include "mayfly/common/setting.h"
#include "mayfly/common/texts.h"

#define MAX_MOUNTS 16
#define MOUNTS_CANNOT_BE_SAVED                                                                \
    "a sandbox with --mount cannot be saved, forked or paused, since its open files are the " \
    "host's"

struct mount {
    struct path host, guest;
    bool is_writable;
    bool omits_submounts; /* only an engine asks for that */
};

/* Adds HOSTDIR:GUESTDIR[:ro|:rw] to a list, which it keeps with outer folders first. */
setter set_mount;

/* For an entry of such a list. */
struct mount mount_of(const char *text);

/* The ids as which the caller's files appear to a job's USER[:GROUP], which must be numbers or
 * root.
 */
int mount_read_owner(const char *user, uid_t *uid, gid_t *gid, struct error *error);

/* Adds DIR[:ro|:rw], as a policy grants it, to a struct texts. */
setter set_mount_grant;

bool mount_is_granted(const struct mount *mount, const struct texts *grants);

/* Whether it holds what is at `path`, or any folder or link on the way there. */
bool mount_holds_way_to(const struct mount *mount, const char *path);

/* Both are absolute, and have no ".", ".." or surplus slash. A folder is within itself. */
bool path_is_within(const char *path, const char *folder);
