#include "mayfly/image/manifest.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/digest.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"

#define BLOBS "blobs/sha256/"
#define MAX_INDEX_DEPTH 4
#define MAX_MANIFESTS_READ 256

/* Media types, as patterns for FNM_EXTMATCH. */
#define MANIFEST_TYPES \
    "application/"     \
    "vnd.@(oci.image.@(manifest|index).v1|docker.distribution.manifest?(.list).v2)+json"
#define CONFIG_TYPES \
    "application/@(vnd.@(oci.image.config|docker.container.image).v1+json|octet-stream)"
#define LAYER_TYPES "application/vnd.@(oci.image.layer|docker.image.rootfs).*"

/* Older tools leave types out. */
static int check_type(const json_t *object, const char *key, const char *types, struct error *error)
{
    const char *type = json_string_at(object, key);
    if (!type[0] || (strlen(type) < NAME_MAX && fnmatch(types, type, FNM_EXTMATCH) == 0))
        return 0;
    return fail(error, ENOEXEC, "it holds %s, which is no part of a container image",
                escaped(type).text);
}

/* `platform` is that of a descriptor, or a whole configuration. */
static int check_platform(const json_t *platform, struct error *error)
{
    const char *os = json_string_at(platform, "os"),
               *cpu = json_string_at(platform, "architecture");
    if ((!os[0] || strcmp(os, "linux") == 0) && (!cpu[0] || strcmp(cpu, OCI_ARCHITECTURE) == 0))
        return 0;
    return fail(error, ENOEXEC,
                "the image is for another architecture or system, %.40s/%.40s: get the one for "
                "linux/" OCI_ARCHITECTURE,
                escaped(os).text, escaped(cpu).text);
}

static void note_variant(struct manifest *manifest, const struct manifest_reader *reader,
                         const json_t *platform)
{
    const char *variant = json_string_at(platform, "variant");
    variant = variant[0] ? variant : OCI_BASE_VARIANT;
    bool is_wanted = strcmp(variant, reader->variant ?: OCI_BASE_VARIANT) == 0;
    text_escape(manifest->other_variant, sizeof manifest->other_variant, variant,
                is_wanted ? 0 : strlen(variant));
}

static int check_config(struct manifest *manifest, const struct manifest_reader *reader)
{
    TRY(check_platform(manifest->config, reader->error));
    const json_t *rootfs = json_object_get(manifest->config, "rootfs");
    const char *type = json_string_at(rootfs, "type");
    if (!json_is_object(rootfs) || (type[0] && strcmp(type, "layers") != 0))
        return fail(reader->error, ENOEXEC,
                    "its configuration describes no root file system made of layers");
    note_variant(manifest, reader, manifest->config);
    return 0;
}

static int add_layer(struct manifest *manifest, const char *path, const char *digest,
                     struct error *error)
{
    if (manifest->layer_paths.count == MAX_LAYERS)
        return fail(error, E2BIG, "the image passes the limit of %d layers", MAX_LAYERS);
    if (texts_add(&manifest->layer_paths, path) < 0 ||
        texts_add(&manifest->layer_digests, digest) < 0)
        return fail(error, ENOMEM, "out of memory");
    return 0;
}

/* Docker's own index has no digests, but names files after theirs. Empty if this one is not. */
static struct digest digest_in_name(const char *path)
{
    struct digest digest;
    const char *name = basename(path), *colon = strchr(name, ':');
    name = colon ? colon + 1 : name;
    snprintf(digest.text, sizeof digest.text, DIGEST_PREFIX "%s", name);
    return digest_is_valid(digest.text) ? digest : (struct digest){""};
}

static int read_docker(struct manifest *manifest, struct manifest_reader *reader,
                       const json_t *item)
{
    const char *config = json_string_at(item, "Config");
    CLEANUP(texts_free) struct texts layers = {0};
    if (!config[0] || json_read_texts(json_object_get(item, "Layers"), &layers) < 0)
        return fail(reader->error, EBADMSG, "manifest.json lacks a proper Config or Layers");
    struct digest digest = digest_in_name(config);
    TRY(bundle_read_json(reader->bundle, config, digest.text[0] ? digest.text : NULL,
                         &manifest->config, reader->error));
    TRY(check_config(manifest, reader));
    for (size_t i = 0; i < layers.count; i++) {
        const char *path = layers.items[i];
        TRY(add_layer(manifest, path, strstr(path, BLOBS) ? digest_in_name(path).text : "",
                      reader->error));
    }
    return 0;
}

static int blob_path(struct path *path, const struct manifest_reader *reader,
                     const json_t *descriptor, bool is_manifest)
{
    const char *digest = json_string_at(descriptor, "digest");
    if (!digest_is_valid(digest))
        return fail(reader->error, EBADMSG, "'%s' is not a SHA-256 digest", escaped(digest).text);
    bool is_dir = reader->format == SAVED_DIR;
    return path_format(path, reader->error, "%s%s%s", is_dir ? "" : BLOBS,
                       digest + strlen(DIGEST_PREFIX),
                       is_dir && is_manifest ? ".manifest.json" : "");
}

static int read_blob(const struct manifest_reader *reader, const json_t *descriptor,
                     bool is_manifest, json_t **value)
{
    struct path path;
    TRY(blob_path(&path, reader, descriptor, is_manifest));
    return bundle_read_json(reader->bundle, path.text, json_string_at(descriptor, "digest"), value,
                            reader->error);
}

static int read_image(struct manifest *manifest, const struct manifest_reader *reader,
                      const json_t *document)
{
    struct error *error = reader->error;
    const json_t *config = json_object_get(document, "config");
    const json_t *layers = json_object_get(document, "layers");
    if (json_object_get(document, "fsLayers"))
        return fail(error, ENOEXEC,
                    "it has Docker's schema 1: convert it with `skopeo copy` to oci:");
    TRY(check_type(config, "mediaType", CONFIG_TYPES, error));
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        TRY(check_type(layer, "mediaType", LAYER_TYPES, error));
        if (strstr(json_string_at(layer, "mediaType"), "+encrypted"))
            return fail(error, EBADMSG,
                        "it is encrypted: use `skopeo copy --decryption-key` first");
        struct path path;
        TRY(blob_path(&path, reader, layer, false));
        TRY(add_layer(manifest, path.text, json_string_at(layer, "digest"), error));
    }
    TRY(read_blob(reader, config, false, &manifest->config));
    return check_config(manifest, reader);
}

static int count_manifest(struct manifest_reader *reader, unsigned depth)
{
    if (depth <= MAX_INDEX_DEPTH && ++reader->manifests_read <= MAX_MANIFESTS_READ)
        return 0;
    return fail(reader->error, E2BIG, "its indexes pass the limit of %d levels or %d manifests",
                MAX_INDEX_DEPTH, MAX_MANIFESTS_READ);
}

static int read_descriptor(struct manifest *manifest, struct manifest_reader *reader,
                           const json_t *descriptor, unsigned depth);

/* An image for another variant need not be there, so its label is enough to pass it over. */
static int read_instance(struct manifest *manifest, struct manifest_reader *reader,
                         const json_t *item, unsigned depth)
{
    const json_t *platform = json_object_get(item, "platform");
    TRY(check_platform(platform, reader->error));
    if (platform)
        note_variant(manifest, reader, platform);
    return manifest->other_variant[0] ? 0 : read_descriptor(manifest, reader, item, depth);
}

/* As skopeo chooses: the first that is labelled for this platform, or else the first with no label
 * that turns out to suit it. */
static int read_index(struct manifest *manifest, struct manifest_reader *reader,
                      const json_t *items, unsigned depth)
{
    struct error reason = {""};
    for (int labelled = 1; labelled >= 0; labelled--) {
        for (size_t i = 0; i < json_array_size(items); i++) {
            const json_t *item = json_array_get(items, i);
            if (!!json_object_get(item, "platform") != labelled)
                continue;
            int status = read_instance(manifest, reader, item, depth);
            if (status == 0 && manifest->other_variant[0])
                fail(&reason, ENOEXEC,
                     "it has no image for " OCI_ARCHITECTURE
                     "/%s: if the host's processor suits " OCI_ARCHITECTURE "/%s, add --variant %s",
                     reader->variant ?: OCI_BASE_VARIANT, manifest->other_variant,
                     manifest->other_variant);
            else if (status != -ENOEXEC)
                return status;
            else if (!reason.text[0])
                reason = *reader->error;
            manifest_free(manifest);
        }
    }
    return fail(reader->error, ENOEXEC, "%s", reason.text[0] ? reason.text : "it has no image");
}

static int read_document(struct manifest *manifest, struct manifest_reader *reader,
                         const json_t *document, unsigned depth)
{
    TRY(check_type(document, "artifactType", CONFIG_TYPES, reader->error));
    const json_t *more = json_object_get(document, "manifests");
    return more ? read_index(manifest, reader, more, depth + 1)
                : read_image(manifest, reader, document);
}

static int read_descriptor(struct manifest *manifest, struct manifest_reader *reader,
                           const json_t *descriptor, unsigned depth)
{
    const json_t *platform = json_object_get(descriptor, "platform");
    TRY(check_platform(platform, reader->error));
    TRY(check_type(descriptor, "mediaType", MANIFEST_TYPES, reader->error));
    TRY(check_type(descriptor, "artifactType", CONFIG_TYPES, reader->error));
    TRY(count_manifest(reader, depth));
    json_auto_t *document = NULL;
    TRY(read_blob(reader, descriptor, true, &document));
    TRY(read_document(manifest, reader, document, depth));
    if (json_string_at(platform, "variant")[0] || (platform && depth > 0))
        note_variant(manifest, reader, platform);
    return 0;
}

int manifest_read_entry(struct manifest *manifest, struct manifest_reader *reader,
                        const json_t *entry)
{
    if (reader->format == SAVED_DOCKER)
        return count_manifest(reader, 0) ?: read_docker(manifest, reader, entry);
    if (reader->format == SAVED_OCI)
        return read_descriptor(manifest, reader, entry, 0);
    json_auto_t *document = NULL;
    TRY(bundle_read_json(reader->bundle, "manifest.json", NULL, &document, reader->error));
    return read_document(manifest, reader, document, 0);
}

void manifest_free(struct manifest *manifest)
{
    json_decref(manifest->config);
    texts_free(&manifest->layer_paths);
    texts_free(&manifest->layer_digests);
    *manifest = (struct manifest){0};
}
