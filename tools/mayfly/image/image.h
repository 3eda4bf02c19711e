/* An image: a root file system, and the settings that jobs get from it. On disk it is a folder of
 * rootfs.tar, the rootfs.erofs derived from that, and image.json. */
#pragma once

#include <stdbool.h>

#include "mayfly/common/bytes.h"
#include "mayfly/common/places.h"
#include "mayfly/common/texts.h"

#define IMAGE_FORMAT_VERSION 1
#define DEFAULT_IMAGE "python"

/* Starts as all zeros. */
struct image {
    char *folder;
    char *digest; /* of rootfs.tar */
    struct texts env;
    char *user;
    char *workdir;
    char *source;  /* "REPOSITORY@DIGEST" if it was pulled, or NULL */
    char *variant; /* the one that the pull asked for, or NULL */
    char *architecture;
    char *runner; /* the warm runner that its templates hold, or NULL */
    struct texts preload;
    struct texts entrypoint;
    struct texts cmd;
    bool has_workdir; /* or else `workdir` is the default */
    bool is_held;     /* by `hold_fd`, which keeps the folder whole if the image is replaced */
    int hold_fd;
};

enum image_kind {
    IMAGE_MISSING,
    IMAGE_OWN,
    IMAGE_SHARED,
    IMAGE_BUILT_IN,
};

/* What a name means to a tenant (NULL for the default one): a reserved built-in image, or else the
 * tenant's own, a shared one, or another built-in one. */
enum image_kind image_kind_of(const struct places *places, const char *tenant, const char *name);

/* Loads that image. A built-in one is built first if need be. -ENOENT if there is none of that
 * name. Its files last until image_free. */
int image_find(struct image *image, const struct places *places, const char *tenant,
               const char *name, struct error *error);

/* Reads a folder's image.json. */
int image_load(struct image *image, const char *folder, struct error *error);

/* Appends the text of an image.json. */
int image_describe(const struct image *image, const char *name, struct bytes *to);

/* Fails with -ENOENT, in words that are the same whether or not another tenant has the name. */
int image_fail_missing(const char *tenant, const char *name, struct error *error);

void image_free(struct image *image);
