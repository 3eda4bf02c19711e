#include "mayfly/image/saved.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

#define DOCKER_INDEX "manifest.json"
#define OCI_INDEX "index.json"
#define MAX_ENTRIES 4096

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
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
        json_t *best = NULL;
        for (size_t j = 0; j < json_array_size(tags) && best != equal; j++) {
            const char *tag = json_string_value(json_array_get(tags, j)) ?: "";
            if (tag_matches(tag, wanted))
                best = strcmp(tag, wanted) ? near : equal;
        }
        if (best)
            json_array_append(best, json_array_get(items, i));
    }
    return json_incref(json_array_size(equal) > 0 ? equal : near);
}

static bool is_tagged(const json_t *item)
{
    json_auto_t *tags = tags_of(item);
    return json_array_size(tags) > 0;
}

static bool have_same_tags(const json_t *one, const json_t *other)
{
    json_auto_t *tags = tags_of(one), *others = tags_of(other);
    return json_equal(tags, others);
}

/* Leaves out what is no image for this platform, and an image for another variant that has the tags
 * of one for this. A damaged entry stays, to be named if it is chosen. */
static json_t *select_runnable(struct manifest_reader reader, const json_t *items)
{
    struct error unused;
    reader.error = &unused;
    json_auto_t *kept = json_array(), *others = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        CLEANUP(manifest_free) struct manifest manifest = {0};
        if (manifest_read_entry(&manifest, &reader, json_array_get(items, i)) != -ENOEXEC)
            json_array_append(manifest.other_variant[0] ? others : kept, json_array_get(items, i));
    }
    for (size_t i = 0, count = json_array_size(kept); i < json_array_size(others); i++) {
        size_t at = 0;
        while (at < count && !have_same_tags(json_array_get(kept, at), json_array_get(others, i)))
            at++;
        if (at == count)
            json_array_append(kept, json_array_get(others, i));
    }
    return json_incref(kept);
}

static const char *identity_of(const json_t *item)
{
    return text_at(item, "digest") ?: text_at(item, "Config") ?: "";
}

/* skopeo adds each copy to the end of a layout's index, and takes its tag from the earlier one. So
 * the last entry is the only image if the others are the same or have no tag. */
static const json_t *only_image(const struct manifest_reader *reader, const json_t *items)
{
    const json_t *last = json_array_get(items, json_array_size(items) - 1);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (strcmp(identity_of(item), identity_of(last)) != 0 &&
            (reader->format != SAVED_OCI || is_tagged(item)))
            return NULL;
    }
    return last;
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
        return fail(error, ENOENT, "no single image is tagged '%s': there are %s", tag,
                    escaped(list).text);
    return fail(error, EINVAL, "it holds several images: choose with --tag from %s",
                escaped(list).text);
}

static int choose(struct manifest *manifest, struct manifest_reader reader,
                  const struct image_choice *choice)
{
    bool is_docker = reader.format == SAVED_DOCKER;
    json_auto_t *index = NULL;
    TRY(bundle_read_json(reader.bundle, is_docker ? DOCKER_INDEX : OCI_INDEX, NULL, &index,
                         reader.error));
    json_t *items = is_docker ? index : json_object_get(index, "manifests");
    if (json_array_size(items) == 0)
        return fail(reader.error, ENOENT, "its index lists no image");
    if (json_array_size(items) > MAX_ENTRIES)
        return fail(reader.error, E2BIG, "its index passes the limit of %d entries", MAX_ENTRIES);
    json_auto_t *tagged = select_tagged(items, choice->tag ?: choice->hint);
    json_auto_t *runnable = select_runnable(reader, tagged);
    const json_t *asked = choice->tag ? tagged : items;
    if (!choice->tag && json_array_size(runnable) == 0) {
        json_decref(runnable);
        runnable = select_runnable(reader, items);
    }
    /* If none can run, reading the first gives the reason. */
    const json_t *chosen =
        json_array_size(runnable) > 0 ? only_image(&reader, runnable) : json_array_get(asked, 0);
    return chosen ? manifest_read_entry(manifest, &reader, chosen)
                  : fail_to_choose(choice->tag ? items : runnable, choice->tag, reader.error);
}

static bool has_docker_index(const struct bundle *bundle)
{
    return bundle_file_mentions(bundle, DOCKER_INDEX, "\"Config\"");
}

static bool has_oci_index(const struct bundle *bundle)
{
    return bundle_has(bundle, "oci-layout") ||
           bundle_file_mentions(bundle, OCI_INDEX, "application/vnd.oci.image.");
}

static bool is_dir_copy(const struct bundle *bundle)
{
    return bundle_file_mentions(bundle, "version", "Directory Transport Version");
}

bool saved_is_present(const struct bundle *bundle)
{
    return has_docker_index(bundle) || has_oci_index(bundle) || is_dir_copy(bundle) ||
           bundle_has(bundle, "repositories");
}

int saved_choose(struct manifest *manifest, const struct bundle *bundle,
                 const struct image_choice *choice, struct error *error)
{
    struct manifest_reader reader = {bundle, SAVED_DIR, choice->variant, .error = error};
    if (is_dir_copy(bundle))
        return choice->tag ? fail(error, EINVAL, "it is a dir: copy, with no tags: drop --tag")
                           : manifest_read_entry(manifest, &reader, NULL);
    /* Newer Docker writes both. Its own index is the one that it reads back, and the OCI one may
     * list more platforms. */
    bool has_oci = has_oci_index(bundle) || bundle_has(bundle, OCI_INDEX);
    reader.format = has_docker_index(bundle) || !has_oci ? SAVED_DOCKER : SAVED_OCI;
    int status = choose(manifest, reader, choice);
    if (status != -ENOEXEC || reader.format == SAVED_OCI || !has_oci)
        return status;
    manifest_free(manifest);
    reader.format = SAVED_OCI;
    return choose(manifest, reader, choice);
}
