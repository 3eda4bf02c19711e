/* Makes a stored image out of an archive or a layout, for import, pull and build. */
#pragma once

#include "mayfly/fronts/image/owner.h"
#include "mayfly/image/flatten.h"

/* Starts as IMPORTER_NEW. */
struct importer {
    struct image_owner owner;
    char *tag;
    char *variant;
    struct image_limits limits;
    struct image_draft draft;
    struct flattener archive; /* what was given, unless that is a folder */
    struct flattener layers;
    struct image image;
};

#define IMPORTER_NEW ((struct importer){.limits = IMAGE_DEFAULT_LIMITS})

/* --variant and the limits. */
extern const struct setting importer_settings[];

int importer_begin(struct importer *importer, const struct places *places, const char *name,
                   struct error *error);

/* Either of these fills the draft. The archive is read once, so it may be a pipe. */
int importer_read_archive(struct importer *importer, int fd, struct error *error);
int importer_read_folder(struct importer *importer, const char *path, struct error *error);

/* `action` names the command in the audit log. */
int importer_publish(struct importer *importer, const char *action, struct error *error);

void importer_free(struct importer *importer);
