/* A container's view of the host's files: a mount namespace whose root is the bundle's, with the
 * binds on it. The file server serves that tree, and `podman cp` enters it. */
#pragma once

#include "mayfly/common/bytes.h"
#include "mayfly/job/mount.h"

/* What the guest hides or protects, the host does too. The last two end up read-only. */
enum view_kind {
    VIEW_BIND,
    VIEW_FOLDER,  /* only has to exist */
    VIEW_COVERED, /* is shown empty */
    VIEW_SEALED,  /* keeps its content */
};

struct view_entry {
    enum view_kind kind;
    bool is_optional;   /* it is left out if nothing is at its path */
    struct mount mount; /* only a bind has a `host` */
};

struct view {
    struct mount root;
    struct view_entry *entries; /* in order */
    size_t count;
};

/* Moves the caller into a new namespace that holds the view and nothing else. Mount points that are
 * missing are made in the bundle's root, as runc makes them. */
int view_enter(const struct view *view, struct error *error);

/* Where a path leads in the view of the process `pid`, once all links are followed. */
int view_resolve(pid_t pid, const char *path, struct path *real, struct error *error);

/* Appends a regular file of that view, as bytes_read does. */
int view_read(pid_t pid, const char *path, struct bytes *content, size_t limit);

/* Returns a detached copy of the tree in a view's namespace. For a process with one thread. */
int view_copy(int namespace, struct error *error);
