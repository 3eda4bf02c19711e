/* How many samples of each group passed, and pass@k from that. A group takes 16 to 64 bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as all zeros. */
struct score_table {
    struct group_score *slots;
    size_t capacity;
    size_t used;
    uint64_t loners[2]; /* groups of one sample that have no name: failed, and passed */
};

/* A sample that was not judged only makes its group known. */
int score_table_add(struct score_table *table, uint64_t hash, bool is_judged, bool has_passed);
void score_table_add_loner(struct score_table *table, bool has_passed);
void score_table_free(struct score_table *table);

/* Groups of which none passed, up to a quarter, a half, three quarters, fewer than all, and all. */
#define SHARE_BANDS 6

struct group_census {
    uint64_t groups;   /* those with a judged sample, which the fields below describe */
    uint64_t unjudged; /* the other groups */
    uint64_t fewest_samples;
    uint64_t most_samples;
    uint64_t by_share[SHARE_BANDS];
};

struct group_census score_table_census(const struct score_table *table);

struct pass_at {
    uint64_t k;
    uint64_t short_groups; /* those with some judged samples, but fewer than k */
    bool is_known;         /* there are groups, and none is short */
    double value;
};

/* The mean over the groups of 1 - C(n - c, k) / C(n, k), for c passes among n samples. */
struct pass_at score_table_pass_at(const struct score_table *table, uint64_t k);
