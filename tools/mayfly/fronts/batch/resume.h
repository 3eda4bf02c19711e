/* Takes stock of an earlier run's results, and removes those that are not to stay. */
#pragma once

#include "mayfly/fronts/batch/output.h"
#include "mayfly/job/result.h"

/* The jobs that need not run again. Starts as all zeros, which is none. */
struct finished {
    uint8_t *bits; /* one for each line of the input */
    uint64_t last_line;
    uint64_t verdicts[VERDICT_COUNT];
};

/* Leaves in `output`, a file, at most one result for each line of the input up to `last_line`, with
 * none that is torn, `error` or `cancelled`. A file that holds anything else is left as it is. */
int resume_output(struct finished *finished, struct output *output, uint64_t last_line,
                  struct error *error);

bool finished_has(const struct finished *finished, uint64_t line);

void finished_free(struct finished *finished);
