/* Keeps the folder of templates within its size, and shares it between tenants.
 *
 * The tenant that holds the most loses the template that it used least recently, going by atime.
 * While several tenants have templates, one grows to half of the cache, and then replaces its own.
 * A tenant's last template goes to another only if that one has none, and it has been idle for an
 * hour. The caller of these functions keeps other processes from calling them meanwhile. */
#pragma once

#include <stdint.h>

#include "mayfly/isolation/template_files.h"

struct template_demand {
    const struct template_key *key;
    uint64_t bytes;
    bool is_built; /* or else other drafts are taken to reach the same size */
    uint64_t
        disk_bytes; /* what the disk has to spare. Past that, templates go as far as they may */
};

/* Brings the cache down to `max_bytes` whatever that takes, and returns how many it removed. */
unsigned templates_shrink(int folder_fd, uint64_t max_bytes);

/* Says whether the template may be kept, and if so evicts what must make way for it. */
bool templates_make_room(int folder_fd, uint64_t max_bytes, const struct template_demand *demand);
