#include "mayfly/sandbox/manifest.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/json.h"
#include "mayfly/common/version.h"
#include "mayfly/sandbox/checksum.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MANIFEST_FILE "manifest.json"
#define CHECKSUM_FILE "manifest.checksum"
#define MAX_MANIFEST_BYTES (64 * MIB)

static int store_part(int folder, const struct frozen *frozen, enum frozen_part part, json_t *files)
{
    const char *name = frozen_part_names[part];
    if (part != FROZEN_STATE)
        TRY(frozen_link_or_copy(frozen->fds[part], folder, name));
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) < 0)
        return -errno;
    struct checksum checksum;
    TRY(checksum_of_noted_file(folder, name, fd, &checksum));
    json_t *entry = json_pack("{ss}", "checksum", checksum.text);
    return json_object_set_new(files, name, entry) < 0 ? -ENOMEM : 0;
}

static int store(int folder, const json_t *manifest, const struct frozen *frozen)
{
    for (int part = 0; part < FROZEN_PARTS; part++)
        TRY(store_part(folder, frozen, part, json_object_get(manifest, "files")));
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(json_append(&text, manifest));
    TRY(bytes_append_text(&text, "\n"));
    TRY(frozen_store_text(folder, MANIFEST_FILE, text.data));
    TRY(frozen_store_text(folder, CHECKSUM_FILE, checksum_of_bytes(text.data, text.size).text));
    return fsync(folder) < 0 ? -errno : 0;
}

int manifest_write(int folder_fd, const char *sandbox, const struct setup *setup,
                   const struct frozen *frozen, struct error *error)
{
    json_auto_t *manifest =
        json_pack("{si ss ss sI sI s{}}", "version", SNAPSHOT_MANIFEST_VERSION, "sandbox", sandbox,
                  "release", MAYFLY_VERSION, "created_ns", (json_int_t)realtime_ns(),
                  "machine_bytes", (json_int_t)frozen->machine_bytes, "files");
    TRY(setup_write(setup, manifest, error));
    int status = store(folder_fd, manifest, frozen);
    return status < 0 ? fail(error, -status, "%s", strerror(-status)) : 0;
}

static int fail_to_read(const char *name, int status, struct error *error)
{
    if (status == -ENOENT)
        return fail(error, EBADMSG, "is damaged: its file '%s' is missing", name);
    return fail(error, -status, "cannot be read: its file '%s': %s", name, strerror(-status));
}

static int fail_as_changed(const char *name, struct error *error)
{
    return fail(error, EBADMSG, "is damaged: its file '%s' does not match its checksum", name);
}

int manifest_read(int folder_fd, const char *tenant, json_t **manifest, struct error *error)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    AUTO_CLOSE int fd = openat(folder_fd, MANIFEST_FILE, O_RDONLY | O_CLOEXEC);
    int status = fd < 0 ? -errno : bytes_read(&text, fd, MAX_MANIFEST_BYTES);
    if (status < 0)
        return fail_to_read(MANIFEST_FILE, status, error);
    status = versioned_json_parse(text.data, text.size, SNAPSHOT_MANIFEST_VERSION, manifest);
    if (status == -ENOTSUP)
        return fail(error, ENOTSUP, "is from a later release: upgrade Mayfly");

    char expected[2 * sizeof(struct checksum)];
    ssize_t length = read_small_file(folder_fd, CHECKSUM_FILE, expected, sizeof expected);
    if (length < 0)
        return fail_to_read(CHECKSUM_FILE, (int)length, error);
    if (status < 0 || strcmp(expected, checksum_of_bytes(text.data, text.size).text) != 0)
        return fail_as_changed(MANIFEST_FILE, error);
    if (strcmp(json_string_at(*manifest, "tenant"), tenant) != 0)
        return fail(error, EPERM, "was made by another tenant, and tenants share no memory");
    return 0;
}

int manifest_open_parts(int folder_fd, const json_t *manifest, struct frozen *frozen,
                        struct error *error)
{
    frozen->machine_bytes =
        (uint64_t)json_integer_value(json_object_get(manifest, "machine_bytes"));
    for (int part = 0; part < FROZEN_PARTS; part++) {
        const char *name = frozen_part_names[part];
        int fd = frozen->fds[part] = openat(folder_fd, name, O_RDONLY | O_CLOEXEC);
        struct checksum actual;
        int status = fd < 0 ? -errno : checksum_of_noted_file(folder_fd, name, fd, &actual);
        if (status != 0)
            return fail_to_read(name, status, error);
        const json_t *entry = json_object_get(json_object_get(manifest, "files"), name);
        if (strcmp(json_string_at(entry, "checksum"), actual.text) != 0)
            return fail_as_changed(name, error);
    }
    return 0;
}

uint64_t manifest_stored_bytes(int folder_fd)
{
    uint64_t bytes = 0;
    for (int part = 0; part < FROZEN_PARTS; part++) {
        struct stat status;
        if (fstatat(folder_fd, frozen_part_names[part], &status, 0) == 0)
            bytes += (uint64_t)status.st_blocks * S_BLKSIZE;
    }
    return bytes;
}
