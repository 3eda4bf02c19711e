/* What the service answers. */
#pragma once

#include "mayfly/fronts/service/request.h"

enum access {
    ACCESS_TENANT,
    ACCESS_APPROVER,
    ACCESS_ADMIN,
    ACCESS_OPEN, /* needs no token */
};

/* A table ends with an entry that has no method. */
struct route {
    const char *method;
    /* As in OpenAPI: "/v1/jobs/{id}". A name is one segment, but {path} is all that is left. */
    const char *pattern;
    /* Replies and returns 0, or fails through the request's `problem`. */
    int (*handle)(struct request *request);
    enum access access;
    size_t max_body_bytes; /* 0 for SMALL_BODY_BYTES */
};

#define SMALL_BODY_BYTES (64 << 10)

extern const struct route job_routes[], approval_routes[], usage_routes[], sandbox_routes[],
    fusion_routes[], operation_routes[];

/* Every table, ended by NULL. */
extern const struct route *const route_tables[];

/* Sets the request's route and parameters. With a wrong method, `allowed` lists the right ones. */
int route_find(struct request *request, const char *method, const char *path, char *allowed,
               size_t capacity);
