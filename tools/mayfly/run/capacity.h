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

struct host_size {
    uint64_t cpus;
    uint64_t free_bytes;
};

/* What this process may use, by the proc/ and sys/ of the folder `root`. */
struct host_size host_measure(int root);

/* For jobs with these limits. `asked` is -j, or 0. */
struct capacity capacity_of(struct host_size host, uint64_t asked, const struct limits *limits);

/* The same for this host. Raises the process's limit of descriptors as far as the slots need. */
struct capacity capacity_find(uint64_t asked, const struct limits *limits);

/* Whether a job that reserves `wanted` may start beside what running jobs and lasting sandboxes
 * have reserved. One job may always run, or a small host could run none with the default limit. */
bool capacity_fits(uint64_t budget, uint64_t job_bytes, uint64_t sandbox_bytes, uint64_t wanted);
