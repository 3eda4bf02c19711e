/* Whether a job that failed is at fault itself, or the host is. The jobs of one front share a
 * watch, so that one probe serves all that have failed. Safe from any thread. */
#pragma once

#include <stdatomic.h>

#include "mayfly/run/front.h"

#define MAX_LEVELS 8

struct level_watch {
    atomic_bool has_worked;
    atomic_bool is_probing;   /* whoever sets it owns the rest */
    int64_t began_ns;         /* of the last probe */
    int64_t failing_since_ns; /* or 0 */
    int64_t next_probe_ns;    /* while it is failing */
    struct error cause;
};

/* Starts as all zeros. */
struct host_watch {
    struct level_watch levels[MAX_LEVELS];
};

/* One job's failures. Starts as all zeros. */
struct failures {
    const struct isolation *level; /* of the last, or NULL if that is not known */
    int64_t last_ns;
    unsigned own, hosts;
};

/* Sandboxes of this level can start here. */
void host_watch_trust(struct host_watch *watch, const struct isolation *level);

/* For every result, from which it learns that. */
void host_watch_note(struct host_watch *watch, const struct result *result);
bool host_watch_has_worked(const struct host_watch *watch);

/* A try of the job has failed just now. */
void failures_add(struct failures *failures, const struct job *job, const struct result *result);

/* Answers as probe_host does, for the time since the job's last failure, and also blames a host
 * that is short of descriptors or down to its disk's reserve. It probes a level that has
 * worked, if there is one, and the job's own for choice. While that fails, it does so ever less
 * often, and answers at once in between. */
int host_watch_check(struct host_watch *watch, const struct failures *failures,
                     const struct job *defaults, const struct job_front *front,
                     struct error *error);

/* Counts the last failure as the host's or as the job's own, and says whether to try again. Before
 * a further try of a job that is at fault it pauses, unless `cancel_fd` is readable. */
bool failures_allow_retry(struct failures *failures, bool is_hosts, int cancel_fd);
