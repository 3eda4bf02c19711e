/* Flattens tar layers into the files of an image. Needs libarchive.
 *
 *     CLEANUP(draft_close) struct image_draft draft = {0};
 *     CLEANUP(flattener_free) struct flattener flattener = {0};
 *     draft_begin(&draft, places, tenant, name, error);
 *     flattener_open(&flattener, &draft, IMAGE_DEFAULT_LIMITS, error);
 *     flattener_add(&flattener, &(struct layer){.fd = base_tar}, error);
 *     flattener_add(&flattener, &(struct layer){.fd = changes, .has_whiteouts = true}, error);
 *     flattener_pack(&flattener, &draft, &image, error);
 *     draft_publish(&draft, &image, error);
 *
 * Layers may be hostile. Their names, links, owners and modes are applied to a listing in memory,
 * and only the content of files goes to disk, under numbers of our own. */
#pragma once

#include "mayfly/image/listing.h"
#include "mayfly/image/store.h"

/* Both count all that the layers hold, even what a later one removes. */
struct image_limits {
    uint64_t bytes;
    uint64_t entries;
};

#define IMAGE_DEFAULT_LIMITS ((struct image_limits){.bytes = 16ULL << 30, .entries = 1000000})

struct layer {
    int fd;              /* a tar, plain or compressed, read once from where it stands to its end */
    bool has_whiteouts;  /* .wh.NAME and .wh..wh..opq remove what earlier layers brought */
    const char *diff_id; /* if not NULL: "sha256:..." of the tar once it is decompressed */
    bool is_verified;    /* the caller has found that the file itself has that digest */
};

/* Starts as all zeros. */
struct flattener {
    struct listing listing;
    struct image_limits limits;
    uint64_t stream_bytes;
    uint64_t content_bytes;
    uint64_t entries;
    bool has_xattrs;
};

int flattener_open(struct flattener *flattener, const struct image_draft *draft,
                   struct image_limits limits, struct error *error);

int flattener_add(struct flattener *flattener, const struct layer *layer, struct error *error);

/* Writes the draft's rootfs.tar and rootfs.erofs, and replaces `image->digest`. Call it once. */
int flattener_pack(struct flattener *flattener, const struct image_draft *draft,
                   struct image *image, struct error *error);

void flattener_free(struct flattener *flattener);
