/* The files of a saved image, its manifests and layers, whether in a folder or out of a tar. */
#pragma once

#include <jansson.h>

#include "mayfly/image/listing.h"

/* Has one of the two. */
struct bundle {
    const char *folder; /* with no link in it */
    struct listing *listing;
    const char *within; /* the listing's folder that holds the image, or NULL for its root */
};

bool bundle_has(const struct bundle *bundle, const char *path);

/* Whether the first 4 KiB of the file have this text. */
bool bundle_file_mentions(const struct bundle *bundle, const char *path, const char *text);

/* Opens a regular file inside the bundle, and checks it against `digest` unless that is NULL. */
int bundle_open(const struct bundle *bundle, const char *path, const char *digest,
                struct error *error);

int bundle_read_json(const struct bundle *bundle, const char *path, const char *digest,
                     json_t **value, struct error *error);
