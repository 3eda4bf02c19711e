/* The host's side of --mount, at every level. */
#pragma once

#include <sys/types.h>

#include "mayfly/job/mount.h"

/* All that a process which sets mounts up needs to know. All zeros is none. */
struct shared_folders {
    uid_t uid; /* the job's, as which the caller's own ids appear */
    gid_t gid;
    size_t count;
    struct mount mounts[MAX_MOUNTS];
};

/* `mounts` are as in mount.h, and `user` is the job's. */
int shared_folders_read(struct shared_folders *folders, const struct texts *mounts,
                        const char *user, struct error *error);

bool shared_folders_can_change(const struct shared_folders *folders);

/* Returns a detached copy of the host's folder or file and the mounts beneath it, read-only where
 * it should be. Unless `id_map` is -1, that user namespace translates its owners. */
int shared_folder_open(const struct mount *mount, int id_map, struct error *error);
