/* Finds where a file from the host goes. The agent writes as root, so a link that a job has planted
 * must not lead it to anything that the link's owner could not write to. */
#pragma once

#include "guest/init/user.h"

#define PLACE_FOLDER_MODE 0755

/* The failure for such a link. No file system gives this errno. */
#define PLACE_UNSAFE_LINK (-ENOLINK)

/* A name in an open folder. Starts as `PLACE_NONE`. */
struct place {
    int folder;
    char name[NAME_MAX + 1]; /* "." for the root */
    const struct user *user; /* for whom it was opened */
    unsigned hops;           /* the links that have led here */
};

#define PLACE_NONE   \
    {                \
        .folder = -1 \
    }

/* `flags` are an entry's. Missing folders above the absolute `path` are created for `owner`. */
int place_open(struct place *place, const char *path, mode_t flags, const struct user *owner);

/* The same, but nothing is created. */
int place_find(struct place *place, const char *path, mode_t flags, const struct user *user);

/* Moves on from a link to the regular file that it leads to, which need not exist yet. */
int place_follow(struct place *place, mode_t flags);

/* Moves into the folder of that name, which is created with `mode` if it is missing. */
int place_enter(struct place *place, mode_t mode, const struct user *owner);

int place_give(const struct place *place, const struct user *owner);
void place_close(struct place *place);
