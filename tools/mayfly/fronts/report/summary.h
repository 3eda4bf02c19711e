/* All that a report says, gathered in one pass. Only the table of groups grows with the input. */
#pragma once

#include "mayfly/common/texts.h"
#include "mayfly/fronts/report/costs.h"
#include "mayfly/fronts/report/grouping.h"
#include "mayfly/fronts/report/kinds.h"
#include "mayfly/fronts/report/scores.h"

#define MAX_KS 32
/* Past this many, a verdict that this release does not know is counted as OTHERS. */
#define MAX_NEW_VERDICTS 32

/* Rising, with no repeats. */
struct k_list {
    uint64_t items[MAX_KS];
    size_t count;
};

struct verdict_total {
    struct verdict_label label;
    enum verdict verdict;
    uint64_t count;
};

/* Starts with only the first three fields set, which are borrowed. */
struct report_summary {
    const char *source;      /* the name of the input */
    const char *group_path;  /* or NULL for the default */
    const struct k_list *ks; /* if empty: 1, and 10 and 100 where they are known */

    uint64_t results;
    uint64_t passed;
    uint64_t unjudged;
    uint64_t torn_line; /* or 0 */
    uint64_t judged_by[GROUP_SOURCE_COUNT];
    struct verdict_total verdicts[VERDICT_COUNT + MAX_NEW_VERDICTS + 1]; /* most frequent first */
    size_t verdict_count;
    struct failure_kinds failures;
    struct costs costs[COST_UNIT_COUNT];

    struct score_table scores;
    struct group_census census;
    const char *grouped_by; /* not escaped; NULL if each result is its own group */
    struct pass_at pass_at[MAX_KS];
    size_t pass_at_count;
    struct texts warnings; /* escaped sentences on what the figures leave out or assume */
};

/* Reads the results in `fd` to their end, and fills in the rest. */
int summary_read(struct report_summary *summary, int fd, struct error *error);

/* `count` as a percentage of the results. */
double summary_percent(const struct report_summary *summary, uint64_t count);

void summary_free(struct report_summary *summary);
