/* Reads one entry of a saved image's index, down to the layers for this machine. It follows the OCI
 * image specification, and Docker's formats where they differ. */
#pragma once

#include "mayfly/common/texts.h"
#include "mayfly/image/bundle.h"

#define MAX_LAYERS 1024

enum saved_format {
    SAVED_DOCKER, /* `docker save` */
    SAVED_OCI,    /* an OCI layout */
    SAVED_DIR,    /* skopeo's dir: */
};

/* Starts as all zeros. */
struct manifest {
    json_t *config;
    struct texts layer_paths;   /* in the bundle, lowest first */
    struct texts layer_digests; /* of those files; empty where the format gives none */
    char other_variant[16];     /* the image's own, if that is not the one asked for */
};

struct manifest_reader {
    const struct bundle *bundle;
    enum saved_format format;
    const char *variant; /* of the processor, or NULL for the plain one */
    unsigned manifests_read;
    struct error *error;
};

/* `entry` is an item of Docker's index, or an OCI descriptor. For SAVED_DIR it is NULL. Fails with
 * -ENOEXEC if the entry is for another platform, or is no image, as a signature or an SBOM is. */
int manifest_read_entry(struct manifest *manifest, struct manifest_reader *reader,
                        const json_t *entry);

void manifest_free(struct manifest *manifest);
