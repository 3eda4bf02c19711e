/* What `mayfly image build` is asked for. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "mayfly/common/setting.h"
#include "mayfly/image/image.h"

/* Starts as all zeros. */
struct build_request {
    char *base;
    struct texts apt;
    struct texts pip;
    struct texts npm;
    struct texts requirements;
    struct texts find_links;
    struct texts preload;
    bool allow_source;

    char *dockerfile; /* it goes with none of the above */
    char *context;
    struct texts build_args;
    char *target;
    bool network;

    int64_t timeout_ns;
    uint64_t memory_bytes;
    uint64_t disk_bytes;
    bool verbose;
};

extern const struct setting build_request_settings[];

/* Checks that the options and the command's operands agree, and fills in the defaults. */
int build_request_complete(struct build_request *request, const struct texts *operands,
                           struct error *error);

/* The JSON that rootfs/extend takes, or NULL if a text is not UTF-8. `image` is the base, with all
 * the preloads. */
json_t *build_request_describe(const struct build_request *request, const struct image *image);

void build_request_free(struct build_request *request);
