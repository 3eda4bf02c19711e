/* Where Docker, containerd and podman keep their layers. Their overlays cannot be built on the
 * root, which is one itself, so these folders are mounted straight from the scratch disk. */
#pragma once

#define ENGINE_STORAGE_COUNT 3

/* Mounts that are not in place yet, or -1. */
struct engine_storage {
    int mounts[ENGINE_STORAGE_COUNT];
};

/* Call the first while the scratch disk is the working folder, and the second in the new root. A
 * folder that the image has filled stays as it is. A job can do without them, so neither fails. */
void engine_storage_take(struct engine_storage *storage);
void engine_storage_mount(struct engine_storage *storage);

/* In the caller's mount namespace. */
void engine_storage_make_read_only(void);
