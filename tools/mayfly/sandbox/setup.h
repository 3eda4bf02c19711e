/* What a lasting sandbox was created with. Its jobs, forks and snapshots inherit this. */
#pragma once

#include <jansson.h>

#include "mayfly/common/texts.h"
#include "mayfly/job/limits.h"
#include "vmm/base/error.h"

/* Starts as all zeros. It holds all that a job takes from the image, which may be gone. */
struct setup {
    char *tenant;
    char *isolation;
    char *image;
    char *image_digest;
    char *user;
    char *workdir;
    bool has_sudo; /* false in what earlier releases stored */
    struct texts env;
    struct limits limits; /* memory, cpus, disk and pids are set; the others only if asked for */
};

/* Adds the fields to an object. Snapshots hold these keys, so none may change its meaning. */
int setup_write(const struct setup *setup, json_t *object, struct error *error);
int setup_read(struct setup *setup, const json_t *object);
void setup_free(struct setup *setup);

json_t *limits_to_json(const struct limits *limits);
struct limits limits_from_json(const json_t *object);

/* Reads an object of a format whose latest version is `version`. -ENOTSUP if it is of a later one,
 * and -EBADMSG if it is of none. */
int versioned_json_parse(const char *text, size_t size, int version, json_t **object);
