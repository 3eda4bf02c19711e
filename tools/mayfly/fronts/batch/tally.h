/* Counts a batch's results, and tells the user on stderr. Safe from several threads. */
#pragma once

#include <stdatomic.h>

#include "mayfly/job/result.h"

/* Starts as all zeros. */
struct tally {
    _Atomic uint64_t verdicts[VERDICT_COUNT];
    _Atomic uint64_t total; /* jobs in the input, as far as that is known */
    atomic_bool total_is_final;
    _Atomic uint64_t named; /* results whose message has been shown */
    uint64_t earlier;       /* results that a resumed batch began with */
    int64_t start_ns;
    bool shows_progress;
};

void tally_begin(struct tally *tally, const uint64_t earlier[VERDICT_COUNT], bool shows_progress);

/* Shows the messages of the first few results that are `invalid` or `error`. */
void tally_add(struct tally *tally, const struct result *result);

/* These do nothing unless progress is shown. */
void tally_draw_progress(const struct tally *tally);
void tally_erase_progress(const struct tally *tally);

/* `pace` says how many jobs ran at once, and why. */
void tally_summarize(const struct tally *tally, const char *pace);
