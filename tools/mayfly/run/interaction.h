/* An interactor that runs beside one case, with the stdin of each joined to the other's stdout. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "mayfly/run/judge.h"

/* The caller sets the first group of `judging`, but for an interactor's fields. */
struct interaction {
    struct judging judging;
    struct task_control control;
    pthread_t thread;
    int ends[2]; /* of the socket between them: the solution's, and the interactor's */
    int started; /* an eventfd, for when the interactor runs or has failed to */
    atomic_bool has_ended;
    bool ended_first;
};

/* Returns once the interactor runs, so that its start takes none of the solution's time. `ends`
 * gets the solution's streams. Unless this fails, the next two must follow. */
int interaction_begin(struct interaction *interaction, int64_t solution_timeout_ns,
                      struct stream_ends *ends, struct result *outcome);

/* For when the solution has ended, and before its streams are closed. */
void interaction_wind_up(struct interaction *interaction, const struct result *outcome);

/* Waits for the interactor, and settles the verdict between the two. */
void interaction_end(struct interaction *interaction, struct result *outcome);
