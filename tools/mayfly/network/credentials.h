/* What a sandbox's network knows, and no record, snapshot or guest may. It passes only through
 * memory, from a job to its keeper and from there to the keeper of a fork. */
#pragma once

#include "mayfly/network/config.h"

/* Starts as all zeros. */
struct credentials {
    struct secrets secrets;
    struct upstream_proxy upstream;
    struct authority authority; /* all zeros until a proxy has made it */
};

/* A keeper can outlive an upgrade, so no key may change its meaning. NULL if memory ran out. */
json_t *credentials_to_json(const struct credentials *credentials);

/* A missing object is one with nothing in it. */
int credentials_from_json(struct credentials *credentials, json_t *object);

void credentials_free(struct credentials *credentials);
