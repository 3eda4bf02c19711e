/* A container's view of the host's files: a mount namespace whose root is the bundle's, with the
 * binds on it. The file server serves that tree, and `podman cp` enters it. */
#pragma once

#include "mayfly/job/mount.h"

/* A `guest` with no `host` is only a folder that must exist, for the guest to mount on. */
struct view {
    struct mount root;
    struct mount *mounts; /* in order */
    size_t count;
};

/* Moves the caller into a new namespace that holds the view and nothing else. Mount points that are
 * missing are made in the bundle's root, as runc makes them. */
int view_enter(const struct view *view, struct error *error);

/* Where a path leads in the view of the process `pid`, once all links are followed. */
int view_resolve(pid_t pid, const char *path, struct path *real, struct error *error);

/* Returns a detached copy of the tree in a view's namespace. For a process with one thread. */
int view_copy(int namespace, struct error *error);
