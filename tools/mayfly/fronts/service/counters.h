/* What the service has done since it started, for /metrics. Any thread may read and add. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "mayfly/fronts/service/problem.h"
#include "mayfly/job/result.h"

#define HISTOGRAM_BOUNDS 12

extern const int64_t histogram_bounds_ns[HISTOGRAM_BOUNDS];

struct histogram {
    _Atomic uint64_t counts[HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last has no bound */
    _Atomic uint64_t sum_ns;
};

void histogram_add(struct histogram *histogram, int64_t ns);

struct counters {
    _Atomic uint64_t responses[6]; /* by the status's first digit */
    _Atomic uint64_t problems[PROBLEM_KINDS];
    _Atomic uint64_t hang_ups;
    _Atomic uint64_t jobs_accepted;
    _Atomic uint64_t jobs_deferred;
    _Atomic uint64_t jobs_done[VERDICT_COUNT];
    _Atomic uint64_t policy_reloads;
    _Atomic uint64_t policy_reload_failures;
    struct histogram queue_time; /* from being queued to starting */
    struct histogram run_time;   /* from starting to the result */

    /* These go down too. */
    _Atomic uint64_t connections;
    _Atomic uint64_t errors_in_a_row; /* verdicts `error` and `crashed` since a job last ran */
};
