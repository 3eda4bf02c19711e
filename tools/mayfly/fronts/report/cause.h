/* Names why a job failed, from what its interpreter, runtime or compiler printed. */
#pragma once

#include "mayfly/fronts/report/sample.h"

/* Both are escaped, and may be empty. */
struct failure_cause {
    char name[100];   /* what like failures share, such as "KeyError" or "SIGSEGV" */
    char detail[240]; /* the line that it came from, or else the result's message */
};

struct cause_finder;

int cause_finder_open(struct cause_finder **finder, struct error *error);
void cause_finder_close(struct cause_finder **finder);

/* Only `failed`, `signaled` and `compile_error` get a name: other verdicts are their own cause. */
void cause_find(struct cause_finder *finder, const struct sample *sample,
                struct failure_cause *cause);
