#include "mayfly/image/manifest.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/common/digest.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"

#define DOCKER_INDEX "manifest.json"
#define OCI_INDEX "index.json"
#define BLOBS "blobs/sha256/"
#define MAX_INDEX_DEPTH 4
#define MAX_MANIFESTS_READ 256

struct search {
    const struct bundle *bundle;
    bool is_docker;
    unsigned manifests_read;
    struct manifest *found;
    struct error *error;
};

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* Fails with -ENOEXEC. `platform` is that of a descriptor, or a whole configuration. */
static int check_platform(const json_t *platform, struct error *error)
{
    const char *os = text_at(platform, "os") ?: "", *cpu = text_at(platform, "architecture") ?: "";
    if ((!os[0] || strcmp(os, "linux") == 0) && (!cpu[0] || strcmp(cpu, OCI_ARCHITECTURE) == 0))
        return 0;
    return fail(error, ENOEXEC,
                "the image is for another architecture or system, %.40s/%.40s: get the one for "
                "linux/" OCI_ARCHITECTURE,
                os, cpu);
}

static int add_layer(struct search *search, const char *path, const char *digest)
{
    if (search->found->layer_paths.count == MAX_LAYERS)
        return fail(search->error, E2BIG, "the image passes the limit of %d layers", MAX_LAYERS);
    if (texts_add(&search->found->layer_paths, path) < 0 ||
        texts_add(&search->found->layer_digests, digest) < 0)
        return fail(search->error, ENOMEM, "out of memory");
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

static int take_docker(struct search *search, const json_t *item)
{
    const char *config = text_at(item, "Config");
    CLEANUP(texts_free) struct texts layers = {0};
    if (!config || json_read_texts(json_object_get(item, "Layers"), &layers) < 0)
        return fail(search->error, EBADMSG, DOCKER_INDEX " lacks a proper Config or Layers");
    struct digest digest = digest_in_name(config);
    TRY(bundle_read_json(search->bundle, config, digest.text[0] ? digest.text : NULL,
                         &search->found->config, search->error));
    TRY(check_platform(search->found->config, search->error));
    for (size_t i = 0; i < layers.count; i++) {
        const char *path = layers.items[i];
        TRY(add_layer(search, path, strstr(path, BLOBS) ? digest_in_name(path).text : ""));
    }
    return 0;
}

static int blob_path(struct path *path, const json_t *descriptor, struct error *error)
{
    const char *digest = text_at(descriptor, "digest");
    if (!digest_is_valid(digest))
        return fail(error, EBADMSG, "'%s' is not a SHA-256 digest", escaped(digest ?: "").text);
    return path_format(path, error, BLOBS "%s", digest + strlen(DIGEST_PREFIX));
}

static int read_blob(struct search *search, const json_t *descriptor, json_t **value)
{
    struct path path;
    TRY(blob_path(&path, descriptor, search->error));
    return bundle_read_json(search->bundle, path.text, text_at(descriptor, "digest"), value,
                            search->error);
}

static int take_oci(struct search *search, const json_t *descriptor, unsigned depth);

static int take_first_that_runs(struct search *search, const json_t *items, unsigned depth)
{
    struct error first = {"there is no image in it"};
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        int status = search->is_docker ? take_docker(search, item) : take_oci(search, item, depth);
        if (status != -ENOEXEC)
            return status;
        manifest_free(search->found);
        if (i == 0)
            first = *search->error;
    }
    return fail(search->error, ENOEXEC, "%s", first.text);
}

static int take_oci(struct search *search, const json_t *descriptor, unsigned depth)
{
    TRY(check_platform(json_object_get(descriptor, "platform"), search->error));
    if (depth > MAX_INDEX_DEPTH || ++search->manifests_read > MAX_MANIFESTS_READ)
        return fail(search->error, E2BIG, "its indexes pass the limit of %d levels or %d manifests",
                    MAX_INDEX_DEPTH, MAX_MANIFESTS_READ);
    json_auto_t *document = NULL;
    TRY(read_blob(search, descriptor, &document));
    const json_t *more = json_object_get(document, "manifests");
    if (more)
        return take_first_that_runs(search, more, depth + 1);
    TRY(read_blob(search, json_object_get(document, "config"), &search->found->config));
    TRY(check_platform(search->found->config, search->error));
    const json_t *layers = json_object_get(document, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        struct path path;
        TRY(blob_path(&path, json_array_get(layers, i), search->error));
        TRY(add_layer(search, path.text, text_at(json_array_get(layers, i), "digest")));
    }
    return 0;
}

static json_t *tags_of(const json_t *item)
{
    json_t *notes = json_object_get(item, "annotations"), *tags = json_object_get(item, "RepoTags");
    if (json_is_array(tags))
        return json_incref(tags);
    return json_pack("[s*s*]", text_at(notes, "io.containerd.image.name"),
                     text_at(notes, "org.opencontainers.image.ref.name"));
}

/* "team/app:v2" answers to itself, "app:v2", "app" and "v2". */
static bool tag_matches(const char *tag, const char *wanted)
{
    size_t length = strlen(wanted);
    for (const char *part = tag; *part; part++)
        if ((part == tag || part[-1] == '/' || part[-1] == ':') &&
            strncmp(part, wanted, length) == 0 && (!part[length] || part[length] == ':'))
            return true;
    return false;
}

/* A tag that is equal wins over those that merely answer to it. */
static json_t *select_tagged(const json_t *items, const char *wanted)
{
    json_auto_t *equal = json_array(), *near = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_auto_t *tags = tags_of(json_array_get(items, i));
        for (size_t j = 0; j < json_array_size(tags); j++) {
            const char *tag = json_string_value(json_array_get(tags, j)) ?: "";
            if (tag_matches(tag, wanted))
                json_array_append(strcmp(tag, wanted) ? near : equal, json_array_get(items, i));
        }
    }
    return json_incref(json_array_size(equal) > 0 ? equal : near);
}

/* Entries for other platforms, or for the same image again, leave no choice to make. */
static bool is_one_image(const json_t *items)
{
    const char *first = NULL;
    for (size_t i = 0; i < json_array_size(items); i++) {
        struct error unused;
        const json_t *item = json_array_get(items, i);
        const char *identity = text_at(item, "digest") ?: text_at(item, "Config") ?: "";
        if (check_platform(json_object_get(item, "platform"), &unused) < 0)
            continue;
        if (first && strcmp(first, identity) != 0)
            return false;
        first = identity;
    }
    return json_array_size(items) > 0;
}

static int fail_to_choose(const json_t *items, const char *tag, struct error *error)
{
    char list[600] = "";
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_auto_t *tags = tags_of(json_array_get(items, i));
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "",
                 json_string_value(json_array_get(tags, 0)) ?: "(no tag)");
    }
    if (tag)
        return fail(error, ENOENT, "no single image is tagged '%s': there are %s", tag, list);
    return fail(error, EINVAL, "it holds several images: choose with --tag from %s", list);
}

static int choose(struct search *search, const char *tag, const char *hint)
{
    json_auto_t *index = NULL;
    TRY(bundle_read_json(search->bundle, search->is_docker ? DOCKER_INDEX : OCI_INDEX, NULL, &index,
                         search->error));
    const json_t *items = search->is_docker ? index : json_object_get(index, "manifests");
    if (json_array_size(items) == 0)
        return fail(search->error, ENOENT, "its index lists no image");
    if (!tag && is_one_image(items))
        return take_first_that_runs(search, items, 0);
    json_auto_t *tagged = select_tagged(items, tag ?: hint);
    return is_one_image(tagged) ? take_first_that_runs(search, tagged, 0)
                                : fail_to_choose(items, tag, search->error);
}

static bool has_docker_index(const struct bundle *bundle)
{
    char start[4096];
    struct error unused;
    AUTO_CLOSE int fd = bundle_open(bundle, DOCKER_INDEX, NULL, &unused);
    ssize_t size = fd < 0 ? 0 : read(fd, start, sizeof start);
    return size > 0 && memmem(start, size, "\"Config\"", strlen("\"Config\""));
}

bool manifest_is_present(const struct bundle *bundle)
{
    return has_docker_index(bundle) || bundle_has(bundle, "oci-layout") ||
           bundle_has(bundle, "repositories");
}

int manifest_choose(struct manifest *manifest, const struct bundle *bundle, const char *tag,
                    const char *hint, struct error *error)
{
    /* Newer Docker writes both. Its own index is the one that it reads back, and the OCI one may
     * list more platforms. */
    bool has_oci = bundle_has(bundle, "oci-layout") || bundle_has(bundle, OCI_INDEX);
    struct search search = {bundle, has_docker_index(bundle) || !has_oci, 0, manifest, error};
    int status = choose(&search, tag, hint);
    if (status != -ENOEXEC || !search.is_docker || !has_oci)
        return status;
    search.is_docker = false;
    return choose(&search, tag, hint);
}

void manifest_free(struct manifest *manifest)
{
    json_decref(TAKE(manifest->config));
    texts_free(&manifest->layer_paths);
    texts_free(&manifest->layer_digests);
}
