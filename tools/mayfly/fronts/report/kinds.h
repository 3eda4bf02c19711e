/* Counts the failures of each kind, which is a verdict and a cause, and keeps a few examples. */
#pragma once

#include "mayfly/fronts/report/cause.h"

/* Jobs choose the names of their exceptions. Past this many, a new one is counted as OTHERS. */
#define MAX_NAMED_KINDS 300
#define OTHERS "(others)"
#define MAX_EXAMPLES 3

/* For a job with cases, the cause and the output are those of the case that failed. */
struct failure_example {
    struct job_mention job;
    uint64_t group;
    struct failure_cause cause;
    char case_id[100]; /* these three are escaped, and may be empty */
    char meta[240];
    char return_value[400];
    struct bytes output[2]; /* the two ends of stdout and of stderr; not escaped */
};

struct failure_kind {
    struct verdict_label verdict;
    char name[sizeof(struct failure_cause){0}.name];
    uint64_t count;
    size_t example_count;
    struct failure_example *examples;
};

/* Starts as all zeros. */
struct failure_kinds {
    struct failure_kind *items;
    size_t count;
    struct cause_finder *finder;
};

/* `group` only serves to vary the examples. */
int failure_kinds_add(struct failure_kinds *kinds, const struct sample *job, uint64_t group,
                      struct error *error);

/* The most frequent comes first. */
void failure_kinds_sort(struct failure_kinds *kinds);

void failure_kinds_free(struct failure_kinds *kinds);
