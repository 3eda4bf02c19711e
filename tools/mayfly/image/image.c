#include "mayfly/image/image.h"

#include <fcntl.h>
#include <string.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/image/builtin.h"
#include "mayfly/image/store.h"
#include "mayfly/job/job.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"
#include "vmm/base/units.h"

#define MAX_SETTINGS_BYTES MIB

static int read_text(const json_t *object, const char *key, const char *fallback, char **field)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (!text || !text[0])
        text = fallback;
    *field = text ? strdup(text) : NULL;
    return text && !*field ? -ENOMEM : 0;
}

static int read_fields(struct image *image, const json_t *object)
{
    TRY(read_text(object, "digest", NULL, &image->digest));
    TRY(read_text(object, "user", "1000:1000", &image->user));
    TRY(read_text(object, "workdir", JOB_FOLDER, &image->workdir));
    TRY(read_text(object, "source", NULL, &image->source));
    /* Release 0.1.0 had no other, and named none. */
    TRY(read_text(object, "architecture", "amd64", &image->architecture));
    TRY(read_text(object, "variant", NULL, &image->variant));
    TRY(read_text(object, "runner", NULL, &image->runner));
    TRY(json_read_texts(json_object_get(object, "env"), &image->env));
    TRY(json_read_texts(json_object_get(object, "preload"), &image->preload));
    TRY(json_read_texts(json_object_get(object, "entrypoint"), &image->entrypoint));
    TRY(json_read_texts(json_object_get(object, "cmd"), &image->cmd));
    image->has_workdir = json_string_length(json_object_get(object, "workdir")) > 0;
    return image->digest ? 0 : -EINVAL;
}

int image_load(struct image *image, const char *folder, struct error *error)
{
    struct path path;
    TRY(path_format(&path, error, "%s/image.json", folder));
    CLEANUP(bytes_free) struct bytes text = {0};
    AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    int status = fd < 0 ? -errno : bytes_read(&text, fd, MAX_SETTINGS_BYTES);
    if (status < 0)
        return fail(error, -status, "cannot read %s: %s", path.text, strerror(-status));

    json_auto_t *object = json_loadb(text.data, text.size, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(object, "version"));
    if (version > IMAGE_FORMAT_VERSION)
        return fail(error, ENOTSUP, "%s is from a later release: upgrade Mayfly", path.text);
    if (version < 1 || read_fields(image, object) < 0 || !(image->folder = strdup(folder)))
        return fail(error, EINVAL, "%s is damaged: build or import the image again", path.text);
    return 0;
}

int image_describe(const struct image *image, const char *name, struct bytes *to)
{
    bool is_default = !image->has_workdir && strcmp(image->workdir ?: JOB_FOLDER, JOB_FOLDER) == 0;
    json_auto_t *object =
        json_pack("{si ss ss ss ss* ss* ss* ss* ss* so so so so}", "version", IMAGE_FORMAT_VERSION,
                  "name", name, "architecture", OCI_ARCHITECTURE, "digest", image->digest, "user",
                  image->user, "workdir", is_default ? NULL : image->workdir, "source",
                  image->source, "variant", image->variant, "runner", image->runner, "env",
                  json_texts(&image->env), "preload", json_texts(&image->preload), "entrypoint",
                  json_texts(&image->entrypoint), "cmd", json_texts(&image->cmd));
    TRY(json_append(to, object));
    TRY(bytes_append_text(to, "\n"));
    return to->size > MAX_SETTINGS_BYTES ? -E2BIG : 0;
}

int image_fail_missing(const char *tenant, const char *name, struct error *error)
{
    if (tenant == store_shared)
        return fail(error, ENOENT,
                    "there is no image '%s' among the shared ones: see `mayfly "
                    "image ls --shared`",
                    escaped(name).text);
    tenant = tenant ?: DEFAULT_TENANT;
    return fail(error, ENOENT,
                "there is no image '%s' among those of the tenant '%s', the shared ones and the "
                "built-in ones: see `mayfly image ls --tenant %s`",
                escaped(name).text, tenant, tenant);
}

enum image_kind image_kind_of(const struct places *places, const char *tenant, const char *name)
{
    if (builtin_is_reserved(places, name))
        return IMAGE_BUILT_IN;
    if (tenant != store_shared && store_has(places, tenant, name))
        return IMAGE_OWN;
    if (store_has(places, store_shared, name))
        return IMAGE_SHARED;
    return builtin_exists(places, name) ? IMAGE_BUILT_IN : IMAGE_MISSING;
}

int image_find(struct image *image, const struct places *places, const char *tenant,
               const char *name, struct error *error)
{
    enum image_kind kind = image_kind_of(places, tenant, name);
    if (kind != IMAGE_BUILT_IN) {
        const char *owner = kind == IMAGE_SHARED ? store_shared : tenant;
        int status = store_find(image, places, owner, name, error);
        if (status == 0 && strcmp(image->architecture, OCI_ARCHITECTURE) != 0)
            return fail(error, EINVAL,
                        "the image '%s' is for %s, and this host is " OCI_ARCHITECTURE
                        ": pull, import or build it again here",
                        name, escaped(image->architecture).text);
        return status == -ENOENT ? image_fail_missing(tenant, name, error) : status;
    }
    /* Apart, since `error` may be the message of a job that then succeeds. */
    struct error unbuilt;
    int status = builtin_find(image, places, name, &unbuilt);
    if (status != -ENOENT)
        return status < 0 ? fail(error, -status, "%s", unbuilt.text) : 0;
    TRY(builtin_build(places, name, error));
    return builtin_find(image, places, name, error);
}

void image_free(struct image *image)
{
    free(image->folder);
    free(image->digest);
    texts_free(&image->env);
    free(image->user);
    free(image->workdir);
    free(image->source);
    free(image->architecture);
    free(image->variant);
    free(image->runner);
    texts_free(&image->preload);
    texts_free(&image->entrypoint);
    texts_free(&image->cmd);
    if (image->is_held)
        close(image->hold_fd);
    *image = (struct image){0};
}
