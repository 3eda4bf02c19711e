/* The streams that are reading one process's log. Nothing here blocks but followers_finish. */
#pragma once

#include <poll.h>

#include "guest/init/process_log.h"

#define MAX_FOLLOWERS 128

struct follower {
    struct channel channel;
    uint32_t flags;
    uint64_t offsets[2];
    uint64_t ends[2];    /* where it stops */
    int64_t progress_ns; /* when it last had nothing waiting to be sent */
    bool is_done;        /* all has been queued */
};

/* Starts as `{.log = ...}`. */
struct followers {
    const struct process_log *log;
    struct follower *items;
    size_t count;
    int64_t awaited_since_ns; /* if not 0, a first follower is expected, and counts already */
};

/* Takes over `stream`, if it succeeds. */
int followers_add(struct followers *followers, int *stream, const struct frame_follow *request);

/* Sends to each what it takes now, and drops those that have hung up. Fills a slot of `watched` for
 * each that is left. `watched` must have the results of the last poll, or zeros. */
void followers_serve(struct followers *followers, struct pollfd watched[MAX_FOLLOWERS]);

/* How much more output the log can take before a follower would miss some. If that is 0, `*wake_ns`
 * is lowered to the time at which a follower that has stalled stops counting. */
size_t followers_room(const struct followers *followers, int index, int64_t *wake_ns);

/* For a log that is complete: serves them to the end, or until they have stalled. */
void followers_finish(struct followers *followers);
