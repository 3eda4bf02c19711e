/* The images that users import or build, kept apart for each tenant, and those that all share.
 *
 * In images/TENANT/ of the state folder, NAME is a link to a folder ".ID" that never changes, so
 * one rename publishes or replaces an image. Whoever uses or writes such a folder holds a shared
 * lock on its image.json, and a sweep removes the folders that have neither a link nor a holder. */
#pragma once

#include "mayfly/image/image.h"

#define STORE_FOLDER "images"

/* Stands for a tenant below, to mean the images that every tenant can run. Only this very pointer
 * does, so no text from a user can. */
extern const char store_shared[];

/* An image in the making. Starts as all zeros. */
struct image_draft {
    struct path folder; /* receives rootfs.tar and rootfs.erofs */
    struct path work;   /* a private folder for anything else, which goes when the draft does */
    const struct places *places;
    const char *name;
    char id[20];
    bool is_open;
    int tenant_fd;
    int settings_fd;
};

/* Refuses a name that is malformed or reserved. `places` and `name` must outlast the draft. Here
 * and below, a NULL tenant is the default one. */
int draft_begin(struct image_draft *draft, const struct places *places, const char *tenant,
                const char *name, struct error *error);

/* Writes image.json from `image`, whose `folder` is ignored, and gives the draft its name. */
int draft_publish(struct image_draft *draft, const struct image *image, struct error *error);

/* Removes a draft that was not published, or the image that it replaced once that is unused. */
void draft_close(struct image_draft *draft);

/* Loads an image and holds it until image_free. -ENOENT, with no words, if there is none. */
int store_find(struct image *image, const struct places *places, const char *tenant,
               const char *name, struct error *error);

bool store_has(const struct places *places, const char *tenant, const char *name);
bool store_any_tenant_has(const struct places *places, const char *name);

/* Adds the names of the tenant's images, in order. */
int store_list(struct texts *names, const struct places *places, const char *tenant,
               struct error *error);

int store_remove(const struct places *places, const char *tenant, const char *name,
                 struct error *error);

/* Sweeps every tenant's folder, and returns how many leftovers went. */
unsigned store_collect_garbage(const struct places *places);
