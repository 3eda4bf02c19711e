/* The lasting sandbox that a job runs in, or the snapshot that it starts from. */
#pragma once

#include "mayfly/isolation/isolation.h"
#include "mayfly/job/job.h"
#include "mayfly/sandbox/record.h"

struct origin {
    struct record record; /* of a snapshot, only the setup */
    struct frozen frozen; /* FROZEN_NONE unless it is a snapshot */
    int lease_fd;         /* keeps the sandbox from pausing by itself, or is -1 */
    const struct isolation *level;
    struct limits limits; /* the job's own where it has them, else the origin's */
};

/* For a job with `sandbox` or `from`. Fails with -ENOENT if its tenant has no such thing, and
 * refuses a job that asks for what the origin cannot give. origin_free follows either way. */
int origin_open(struct origin **origin, const struct job *job, const struct places *places,
                struct error *error);

/* Fills in the image's settings as the origin changed them. The image gets no folder. */
int origin_describe_image(const struct origin *origin, struct image *image);

/* Takes NULL too. */
void origin_free(struct origin *origin);
