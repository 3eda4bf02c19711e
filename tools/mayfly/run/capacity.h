/* How many jobs this host runs at once. */
#pragma once

#include "mayfly/job/limits.h"

/* Most jobs touch little of their memory, so limits may add up to this many times what is free. */
#define OVERCOMMIT 4
#define MAX_SLOTS 4096

struct capacity {
    uint64_t slots;
    uint64_t memory_bytes; /* the most that the limits of running jobs add up to */
    char reason[96];       /* what decided `slots`, for the summary */
};

/* For jobs with these limits. `asked` is -j, or 0. Raises the process's limit of descriptors as far
 * as the slots need. */
struct capacity capacity_find(uint64_t asked, const struct limits *limits);
