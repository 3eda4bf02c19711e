/* What `mayfly image build` is asked for. */
#pragma once

#include "mayfly/common/setting.h"
#include "mayfly/image/image.h"

/* Starts as all zeros. */
struct build_request {
    char *base; /* NULL for the default image */
    struct texts apt;
    struct texts pip;
    struct texts requirements;
    struct texts find_links;
    struct texts preload;
    bool allow_source;
    bool verbose;
};

extern const struct setting build_request_settings[];

/* Appends the JSON that rootfs/extend takes. `image` is the base, with all the preloads. */
int build_request_describe(const struct build_request *request, const struct image *image,
                           struct bytes *to, struct error *error);

void build_request_free(struct build_request *request);
