/* Takes stock of an earlier run's results, and removes those that are not to stay. */
#pragma once

#include "mayfly/fronts/batch/output.h"
#include "mayfly/job/result.h"

/* An `invalid` result that says which text it was for. */
struct refused_line {
    uint64_t line, input_hash;
    bool stands; /* the input still has that text */
};

/* The jobs that need not run again. Starts as all zeros, which is none. */
struct finished {
    uint8_t *bits;    /* one for each line of the input */
    uint8_t *removed; /* the same, for results of jobs that may have run */
    uint64_t last_line;
    uint64_t verdicts[VERDICT_COUNT];
    const bool *rerun;     /* by verdict; borrowed */
    struct bytes refusals; /* in the order of their lines */
    off_t kept_bytes;
    bool has_gaps; /* a line that stays comes after one that does not */
};

/* Reads `output`, a file, and fails unless it holds only results of lines up to `last_line`. */
int finished_read(struct finished *finished, const struct output *output, uint64_t last_line,
                  const bool *rerun, struct error *error);

/* Call it for each job of the input. Returns what the job adds to the sum of the earlier input,
 * beyond finished_sum_refusals. */
uint64_t finished_note_job(struct finished *finished, uint64_t line, uint64_t input_hash);
uint64_t finished_sum_refusals(const struct finished *finished);

/* Leaves at most one result for each line, with none that is torn, `error`, `cancelled`, to be run
 * again, or for a line that has been mended. */
int resume_output(struct finished *finished, struct output *output, struct error *error);

/* Whether it has removed the line's result. */
bool finished_had(const struct finished *finished, uint64_t line);

bool finished_has(const struct finished *finished, uint64_t line);

void finished_free(struct finished *finished);
