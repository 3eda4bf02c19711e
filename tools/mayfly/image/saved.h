/* Picks one image out of what Docker, podman, skopeo or umoci has saved. */
#pragma once

#include "mayfly/image/manifest.h"

struct image_choice {
    const char *tag;  /* or NULL */
    const char *hint; /* with no tag, it picks among several images the one that it is a tag of */
    const char *variant; /* as in struct manifest_reader */
};

/* Tells a saved image from a root file system, which may well have a manifest.json of its own. */
bool saved_is_present(const struct bundle *bundle);

int saved_choose(struct manifest *manifest, const struct bundle *bundle,
                 const struct image_choice *choice, struct error *error);
