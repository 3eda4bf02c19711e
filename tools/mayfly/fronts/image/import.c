/* mayfly image import */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/digest.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/image/commands.h"
#include "mayfly/image/config.h"
#include "mayfly/image/flatten.h"
#include "mayfly/image/manifest.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"
#include "vmm/base/units.h"

struct import {
    char *tenant;
    char *tag;
    struct image_limits limits;
    struct image_draft draft;
    struct flattener archive; /* what was given, unless that is a folder */
    struct flattener layers;
    struct image image;
};

static void import_free(struct import *import)
{
    flattener_free(&import->archive);
    flattener_free(&import->layers);
    draft_close(&import->draft);
    image_free(&import->image);
    free(import->tenant);
    free(import->tag);
}

static int set_max_size(void *field, const char *text, struct error *error)
{
    TRY(parse_size(text, field, error));
    if (*(uint64_t *)field < KIB)
        return fail(error, EINVAL, "%s is too small: give a unit, as in 32G", text);
    return 0;
}

static int set_max_entries(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, INT32_MAX, field, error);
}

static const struct setting settings[] = {
    {"tag", 0, NULL, "TAG", "which image to take, if there are several", set_text,
     offsetof(struct import, tag)},
    {"max-size", 0, NULL, "SIZE", "the most that the layers may expand to (16G)", set_max_size,
     offsetof(struct import, limits.bytes)},
    {"max-entries", 0, NULL, "N", "the most files and folders in the layers (1000000)",
     set_max_entries, offsetof(struct import, limits.entries)},
    {0},
};

static int publish(struct import *import, struct flattener *files, struct error *error)
{
    TRY(flattener_pack(files, &import->draft, &import->image, error));
    return image_publish(&import->draft, import->tenant, "image_import", &import->image, error);
}

static int add_layer(struct import *import, const struct bundle *bundle, const char *path,
                     const char *digest, const char *diff_id, struct error *error)
{
    if (!digest_is_valid(diff_id))
        return fail(error, EBADMSG, "its diff_id is not a SHA-256 digest");
    AUTO_CLOSE int fd = bundle_open(bundle, path, digest[0] ? digest : NULL, error);
    TRY(fd);
    struct layer layer = {
        .fd = fd,
        .has_whiteouts = true,
        .diff_id = diff_id,
        .is_verified = strcmp(digest, diff_id) == 0,
    };
    return flattener_add(&import->layers, &layer, error);
}

static int import_layers(struct import *import, const struct bundle *bundle, struct error *error)
{
    CLEANUP(manifest_free) struct manifest manifest = {0};
    TRY(manifest_choose(&manifest, bundle, import->tag, import->draft.name, error));
    const json_t *config = json_object_get(manifest.config, "config");
    TRY(config_read(&import->image, config, error));
    const json_t *diff_ids =
        json_object_get(json_object_get(manifest.config, "rootfs"), "diff_ids");
    size_t count = manifest.layer_paths.count;
    if (json_array_size(diff_ids) != count)
        return fail(error, EBADMSG, "it has %zu layers, but its configuration has %zu diff_ids",
                    count, json_array_size(diff_ids));
    TRY(flattener_open(&import->layers, &import->draft, import->limits, error));
    for (size_t i = 0; i < count; i++) {
        int status = add_layer(import, bundle, manifest.layer_paths.items[i],
                               manifest.layer_digests.items[i],
                               json_string_value(json_array_get(diff_ids, i)), error);
        if (status < 0)
            return fail_within(error, status, "layer %zu of %zu", i + 1, count);
    }
    TRY(config_apply(&import->image, config, &import->layers.listing, import->layers.limits.entries,
                     error));
    return publish(import, &import->layers, error);
}

/* A plain tar does not say what it is for, but its shell does. */
static int check_shell(struct listing *listing, struct error *error)
{
    Elf64_Ehdr header;
    AUTO_CLOSE int fd = listing_open_file(listing, "bin/sh");
    if (fd < 0 || read(fd, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine == ELF_ARCHITECTURE)
        return 0;
    return fail(error, ENOEXEC,
                "its /bin/sh is for another architecture: get the image for " OCI_ARCHITECTURE);
}

static int import_archive(struct import *import, int fd, struct error *error)
{
    TRY(flattener_open(&import->archive, &import->draft, import->limits, error));
    TRY(flattener_add(&import->archive, &(struct layer){.fd = fd}, error));
    struct bundle bundle = {.listing = &import->archive.listing};
    if (manifest_is_present(&bundle))
        return import_layers(import, &bundle, error);
    if (!bundle.listing->root->children)
        return fail(error, EBADMSG, "it is empty");
    if (import->tag)
        return fail(error, EINVAL, "it is a plain root file system, with no tags: drop --tag");
    TRY(check_shell(bundle.listing, error));
    TRY(config_read(&import->image, NULL, error));
    return publish(import, &import->archive, error);
}

static int import_folder(struct import *import, const char *path, struct error *error)
{
    AUTO_FREE char *folder = realpath(path, NULL);
    struct bundle bundle = {.folder = folder};
    if (!folder || !manifest_is_present(&bundle))
        return fail(error, EINVAL,
                    "it is not an OCI layout; for a root file system, use "
                    "`tar -C FOLDER -c . | mayfly image import - NAME`");
    return import_layers(import, &bundle, error);
}

static int open_source(const char *path, struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    if (is_stdin && isatty(STDIN_FILENO))
        return fail(error, EINVAL, "stdin is a terminal: pipe an archive in, or name a file");
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && strchr(path, ':'))
        return fail(error, ENOENT,
                    "there is no file %s: fetch the image with skopeo or `docker save`, and give "
                    "a tag with --tag",
                    path);
    return fd < 0 ? fail_errno(error, "cannot read %s", path) : fd;
}

static int import_as_asked(const struct invocation *invocation, struct error *error)
{
    CLEANUP(operands_free) struct operands operands = {0};
    CLEANUP(import_free) struct import import = {.limits = IMAGE_DEFAULT_LIMITS};
    const struct option_group groups[] = {
        {settings, &import}, {image_tenant_settings, &import.tenant}, {0}};
    int status = options_read(invocation, groups, &operands, error);
    if (status != 0)
        return status;
    if (operands.words.count != 2)
        return fail(error, EINVAL, "give a PATH and a NAME: see `mayfly image import --help`");
    const char *path = operands.words.items[0], *name = operands.words.items[1];
    AUTO_CLOSE int fd = open_source(path, error);
    TRY(fd);
    TRY(draft_begin(&import.draft, &invocation->places, import.tenant, name, error));
    struct stat source;
    status = fstat(fd, &source) == 0 && S_ISDIR(source.st_mode)
                 ? import_folder(&import, path, error)
                 : import_archive(&import, fd, error);
    return status < 0 ? fail_within(error, status, "cannot import %s", path) : 0;
}

static int run(const struct invocation *invocation)
{
    struct error error;
    return import_as_asked(invocation, &error) < 0 ? give_up(&error) : 0;
}

const struct command image_import_command = {
    .name = "image import",
    .summary = "Import a Docker archive, an OCI layout or a root tarball",
    .usage = "[OPTIONS] PATH|- NAME",
    .example = "  docker save app:v2 | mayfly image import - app\n"
               "  mayfly run --image app\n",
    .run = run,
};
