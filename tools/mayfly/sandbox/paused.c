#include "mayfly/sandbox/paused.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "mayfly/common/json.h"
#include "mayfly/sandbox/frozen_files.h"

int paused_check(const struct isolation *level, const struct credentials *credentials,
                 struct error *error)
{
    if (!isolation_base(level)->freeze)
        return fail(error, ENOTSUP,
                    "a sandbox of the level %s cannot be paused: create one with --isolation "
                    "microvm",
                    level->name);
    if (credentials->secrets.count > 0 || credentials->upstream.login[0])
        return fail(
            error, ENOTSUP,
            "a sandbox with secrets or a proxy's password cannot be paused, since those are "
            "never written to a disk");
    return 0;
}

static int open_folder(int parent, const struct sandbox_id *id, const char *extension)
{
    int fd =
        openat(parent, record_file_name(id, extension).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int paused_begin(int folder_fd, const struct sandbox_id *id)
{
    if (mkdirat(folder_fd, record_file_name(id, PAUSING_EXTENSION).text, 0700) < 0 &&
        errno != EEXIST)
        return -errno;
    AUTO_CLOSE int draft = open_folder(folder_fd, id, PAUSING_EXTENSION);
    TRY(draft);
    int state =
        openat(draft, frozen_part_names[FROZEN_STATE], O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return state < 0 ? -errno : state;
}

/* Adds its size to `stored_bytes`, unless the part is shared with an image or the installation. */
static int store_part(int draft, const char *name, int source, uint64_t *stored_bytes)
{
    if (faccessat(draft, name, F_OK, 0) < 0)
        TRY(frozen_link_or_copy(source, draft, name));
    struct stat status;
    AUTO_CLOSE int fd = openat(draft, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) < 0 || fstat(fd, &status) < 0)
        return -errno;
    *stored_bytes += status.st_nlink == 1 ? (uint64_t)status.st_blocks * S_BLKSIZE : 0;
    return 0;
}

static int rename_folder(int parent, const struct sandbox_id *id, const char *from, const char *to)
{
    int status =
        renameat(parent, record_file_name(id, from).text, parent, record_file_name(id, to).text);
    return status < 0 ? -errno : 0;
}

int paused_commit(int folder_fd, const struct record *record, const struct frozen *frozen)
{
    AUTO_CLOSE int draft = open_folder(folder_fd, &record->id, PAUSING_EXTENSION);
    TRY(draft);
    struct record paused = *record;
    paused.keeper_pid = 0;
    paused.machine_bytes = frozen->machine_bytes;
    paused.stored_bytes = 0;
    for (int part = 0; part < FROZEN_PARTS; part++)
        TRY(store_part(draft, frozen_part_names[part], frozen->fds[part], &paused.stored_bytes));

    json_auto_t *object = record_to_json(&paused, &(struct error){0});
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(json_append(&text, object));
    TRY(frozen_store_text(draft, PAUSED_RECORD_FILE, text.data));
    if (fsync(draft) < 0)
        return -errno;
    TRY(rename_folder(folder_fd, &record->id, PAUSING_EXTENSION, PAUSED_EXTENSION));
    return fsync(folder_fd) < 0 ? -errno : 0;
}

void paused_abandon(int folder_fd, const struct sandbox_id *id)
{
    paused_retire(folder_fd, id);
    remove_all(folder_fd, record_file_name(id, PAUSING_EXTENSION).text);
}

int paused_open(int folder_fd, const struct record *record, struct frozen *frozen)
{
    AUTO_CLOSE int folder = open_folder(folder_fd, &record->id, PAUSED_EXTENSION);
    TRY(folder);
    frozen->machine_bytes = record->machine_bytes;
    for (int part = 0; part < FROZEN_PARTS; part++)
        if ((frozen->fds[part] = openat(folder, frozen_part_names[part], O_RDONLY | O_CLOEXEC)) < 0)
            return -errno;
    return 0;
}

int paused_retire(int folder_fd, const struct sandbox_id *id)
{
    TRY(rename_folder(folder_fd, id, PAUSED_EXTENSION, PAUSING_EXTENSION));
    AUTO_CLOSE int draft = open_folder(folder_fd, id, PAUSING_EXTENSION);
    unlinkat(draft, PAUSED_RECORD_FILE, 0);
    unlinkat(draft, frozen_part_names[FROZEN_STATE], 0);
    return 0;
}

int paused_remove(const struct places *places, const struct sandbox_id *id, struct error *error)
{
    AUTO_CLOSE int folder = places_open_state(places, SANDBOX_FOLDER, error);
    TRY(folder);
    AUTO_CLOSE int claim = record_claim_again(folder, id);
    int status = claim < 0 ? claim : paused_retire(folder, id);
    if (claim >= 0)
        record_remove(folder, id);
    if (status == 0 && fsync(folder) < 0)
        status = -errno;
    if (status < 0 && status != -ENOENT)
        return fail(error, -status, "cannot remove the paused sandbox %s: %s", id->text,
                    strerror(-status));
    return 0;
}
