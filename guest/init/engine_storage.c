#include "guest/init/engine_storage.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"

static const struct {
    const char *name; /* on the scratch disk */
    const char *parent;
    const char *path;
} folders[ENGINE_STORAGE_COUNT] = {
    {"docker", "/var/lib", "/var/lib/docker"},
    {"containerd", "/var/lib", "/var/lib/containerd"},
    {"podman", "/var/lib/containers", "/var/lib/containers/storage"},
};

void engine_storage_take(struct engine_storage *storage)
{
    for (size_t i = 0; i < ENGINE_STORAGE_COUNT; i++) {
        mkdir(folders[i].name, 0755);
        storage->mounts[i] =
            open_tree(AT_FDCWD, folders[i].name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    }
}

static bool is_empty_folder(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    int entries = 0;
    while (entries <= 2 && readdir(folder))
        entries++;
    closedir(folder);
    return entries <= 2;
}

void engine_storage_mount(struct engine_storage *storage)
{
    for (size_t i = 0; i < ENGINE_STORAGE_COUNT; i++) {
        AUTO_CLOSE int detached = take_fd(&storage->mounts[i]);
        /* An image with no /var/lib has no engine, and gets nothing. */
        if (detached < 0 || access("/var/lib", F_OK) < 0)
            continue;
        mkdir(folders[i].parent, 0755);
        if (mkdir(folders[i].path, 0755) == 0 || is_empty_folder(folders[i].path))
            move_mount(detached, "", AT_FDCWD, folders[i].path, MOVE_MOUNT_F_EMPTY_PATH);
    }
}

/* This fails for a folder that is no mount, which is then as read-only as the root. */
void engine_storage_make_read_only(void)
{
    for (size_t i = 0; i < ENGINE_STORAGE_COUNT; i++)
        mount(NULL, folders[i].path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL);
}
