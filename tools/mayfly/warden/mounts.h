/* The shared folders of a container or a gVisor sandbox.
 *
 * The caller's files must appear as the job's user's. For root, an id-mapped mount does that.
 * Anyone else cannot make one, so the sandbox gets just one id, the caller's own. gVisor makes
 * every file as its root, so where it may write, the job's user is another name for that. */
#pragma once

#include "mayfly/sharing/folders.h"
#include "mayfly/warden/config.h"

/* Starts as all zeros, which is none. */
struct warden_mounts {
    struct shared_folders folders;
    size_t open_count;
    int trees[MAX_MOUNTS];
};

/* In the warden itself. It does nothing unless that is root. */
int mounts_open_as_root(struct warden_mounts *mounts, enum engine engine, struct error *error);

bool mounts_need_one_id(const struct warden_mounts *mounts);

/* In the sandbox's namespaces, before the stage covers a part of the host. */
int mounts_open_rest(struct warden_mounts *mounts, struct error *error);

/* Once the stage is built. bubblewrap finds them in its root, and runsc at mounts_staged_path. */
int mounts_attach(const struct warden_mounts *mounts, enum engine engine, struct error *error);

struct path mounts_staged_path(size_t index);
