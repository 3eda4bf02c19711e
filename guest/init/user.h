/* The job's user, looked up in the image's own files. An image need not have them. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "vmm/base/error.h"

#define USER_MAX_SPEC 256
#define USER_MAX_GROUPS 64

struct user {
    char spec[USER_MAX_SPEC]; /* as it was asked for; empty before the first lookup */
    uid_t uid;
    gid_t gid;
    size_t group_count;
    gid_t groups[USER_MAX_GROUPS];
    char home[1024];

    /* In a sandbox with one id, `uid` and `gid` are 0, and the job only sees these. */
    bool is_alias;
    uid_t alias_uid;
    gid_t alias_gid;
};

/* `spec` is NAME or UID, then perhaps :GROUP or :GID. An unlisted UID gets the same GID. */
int user_look_up(struct user *user, const char *spec, struct error *error);

struct owner_names {
    char user[64];
    char group[64];
};

/* An id with no name is given as its number. */
struct owner_names user_name_owner(uid_t uid, gid_t gid);

/* Turns this process into the user for good. */
int user_become(const struct user *user);

/* Between these two, files are opened with the user's rights alone. The process stays root in every
 * other way, so that the user can neither signal nor trace it. */
int user_borrow_file_rights(const struct user *user);
void user_return_file_rights(void);
