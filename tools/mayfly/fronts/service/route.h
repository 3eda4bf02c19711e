/* What the service answers. */
#pragma once

#include "mayfly/fronts/service/request.h"

enum access {
    ACCESS_TENANT,
    ACCESS_APPROVER, /* or a reviewer */
    ACCESS_ANY_ROLE,
    ACCESS_ADMIN,
    ACCESS_OPEN, /* needs no token */

    /* E2B's routes, whose errors have its forms. See e2b/access.h. */
    ACCESS_E2B_KEY,
    ACCESS_E2B_SANDBOX,  /* its access token */
    ACCESS_E2B_FILES,    /* that, or a signature */
    ACCESS_E2B_CONTEXTS, /* that, or its traffic token */
    ACCESS_E2B_PORT,     /* its traffic token, unless its ports are public */
};

/* A table ends with an entry that has no method. */
struct route {
    const char *method;
    /* As in OpenAPI: "/v1/jobs/{id}". A name is one segment, but {path} is all that is left.
     * So is /{rest}, which may be missing and is not among the parameters. */
    const char *pattern;
    /* Replies and returns 0, or fails through the request's `problem`. */
    int (*handle)(struct request *request);
    enum access access;
    size_t max_body_bytes; /* 0 for SMALL_BODY_BYTES, or BODY_FITS_DISK */
};

#define ANY_METHOD "*"
#define SMALL_BODY_BYTES (64 << 10)
#define BODY_FITS_DISK SIZE_MAX /* that of the request's sandbox */

extern const struct route job_routes[], approval_routes[], usage_routes[], sandbox_routes[],
    process_routes[], file_routes[], port_routes[], fusion_routes[], operation_routes[],
    audit_routes[], overview_routes[], stop_routes[], console_routes[];

/* Every table but E2B's and the console's, ended by NULL. */
extern const struct route *const route_tables[];

/* Sets the request's route and parameters. With a wrong method, `allowed` lists the right ones. */
int route_find(struct request *request, const char *method, const char *path, char *allowed,
               size_t capacity);
