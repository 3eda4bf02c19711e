#include "mayfly/fronts/image/importer.h"

#include <string.h>

#include "mayfly/command/options.h"
#include "mayfly/common/digest.h"
#include "mayfly/image/config.h"
#include "mayfly/image/saved.h"
#include "mayfly/image/tarball.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"
#include "vmm/base/units.h"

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

const struct setting importer_settings[] = {
    {"variant", 0, NULL, "NAME", "take the image for this level of processor, such as v3", set_name,
     offsetof(struct importer, variant)},
    {"max-size", 0, NULL, "SIZE", "the most that the layers may expand to (16G)", set_max_size,
     offsetof(struct importer, limits.bytes)},
    {"max-entries", 0, NULL, "N", "the most files and folders in the layers (1000000)",
     set_max_entries, offsetof(struct importer, limits.entries)},
    {0},
};

int importer_begin(struct importer *importer, const struct places *places, const char *name,
                   struct error *error)
{
    return draft_begin(&importer->draft, places, owner_in_store(&importer->owner), name, error);
}

static int add_layer(struct importer *importer, const struct bundle *bundle, const char *path,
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
    return flattener_add(&importer->layers, &layer, error);
}

static int read_layers(struct importer *importer, const struct bundle *bundle, struct error *error)
{
    CLEANUP(manifest_free) struct manifest manifest = {0};
    const struct image_choice choice = {importer->tag, importer->draft.name, importer->variant};
    TRY(saved_choose(&manifest, bundle, &choice, error));
    const json_t *config = json_object_get(manifest.config, "config");
    TRY(config_read(&importer->image, config, error));
    const json_t *diff_ids =
        json_object_get(json_object_get(manifest.config, "rootfs"), "diff_ids");
    size_t count = manifest.layer_paths.count;
    if (json_array_size(diff_ids) != count)
        return fail(error, EBADMSG, "it has %zu layers, but its configuration has %zu diff_ids",
                    count, json_array_size(diff_ids));
    TRY(flattener_open(&importer->layers, &importer->draft, importer->limits, error));
    for (size_t i = 0; i < count; i++) {
        int status = add_layer(importer, bundle, manifest.layer_paths.items[i],
                               manifest.layer_digests.items[i],
                               json_string_value(json_array_get(diff_ids, i)), error);
        if (status < 0)
            return fail_within(error, status, "layer %zu of %zu", i + 1, count);
    }
    TRY(config_apply(&importer->image, config, &importer->layers.listing,
                     importer->layers.limits.entries, error));
    TRY(flattener_pack(&importer->layers, &importer->draft, &importer->image, error));
    if (manifest.other_variant[0] && strcmp(manifest.other_variant, OCI_BASE_VARIANT) != 0)
        say("the image is for " OCI_ARCHITECTURE "/%s, so its programs fail on an older processor",
            manifest.other_variant);
    return 0;
}

int importer_read_archive(struct importer *importer, int fd, struct error *error)
{
    struct flattener *archive = &importer->archive;
    TRY(flattener_open(archive, &importer->draft, importer->limits, error));
    TRY(flattener_add(archive, &(struct layer){.fd = fd}, error));
    struct path within;
    int is_saved = tarball_identify(&archive->listing, &within, error);
    TRY(is_saved);
    if (is_saved)
        return read_layers(importer, &(struct bundle){NULL, &archive->listing, within.text}, error);
    if (importer->tag)
        return fail(error, EINVAL, "it is a plain root file system, with no tags: drop --tag");
    TRY(config_read(&importer->image, NULL, error));
    return flattener_pack(archive, &importer->draft, &importer->image, error);
}

int importer_read_folder(struct importer *importer, const char *path, struct error *error)
{
    AUTO_FREE char *folder = realpath(path, NULL);
    struct bundle bundle = {.folder = folder};
    if (!folder || !saved_is_present(&bundle))
        return fail(error, EINVAL,
                    "it is not an OCI layout; for a root file system, use "
                    "`tar -C FOLDER -c . | mayfly image import - NAME`");
    return read_layers(importer, &bundle, error);
}

int importer_publish(struct importer *importer, const char *action, struct error *error)
{
    return owner_publish(&importer->owner, &importer->draft, action, &importer->image, error);
}

void importer_free(struct importer *importer)
{
    flattener_free(&importer->archive);
    flattener_free(&importer->layers);
    draft_close(&importer->draft);
    image_free(&importer->image);
    owner_free(&importer->owner);
    free(importer->tag);
    free(importer->variant);
}
