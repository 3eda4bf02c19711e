#include "mayfly/fronts/report/scores.h"

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define FIRST_CAPACITY 1024

struct group_score {
    uint64_t hash; /* 0 in an empty slot */
    uint32_t samples;
    uint32_t passed;
};

static struct group_score *slot_for(const struct score_table *table, uint64_t hash)
{
    size_t mask = table->capacity - 1, at = hash & mask;
    while (table->slots[at].hash != 0 && table->slots[at].hash != hash)
        at = (at + 1) & mask;
    return &table->slots[at];
}

static int grow(struct score_table *table)
{
    size_t old_capacity = table->capacity, capacity = MAX(2 * old_capacity, FIRST_CAPACITY);
    struct group_score *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    AUTO_FREE struct group_score *old = table->slots;
    table->slots = slots;
    table->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].hash != 0)
            *slot_for(table, old[i].hash) = old[i];
    return 0;
}

int score_table_add(struct score_table *table, uint64_t hash, bool is_judged, bool has_passed)
{
    if (table->used >= table->capacity / 4 * 3)
        TRY(grow(table));
    hash = hash ?: UINT64_MAX;
    struct group_score *group = slot_for(table, hash);
    table->used += group->hash == 0;
    group->hash = hash;
    group->samples += is_judged;
    group->passed += has_passed;
    return 0;
}

void score_table_add_loner(struct score_table *table, bool has_passed)
{
    table->loners[has_passed]++;
}

void score_table_free(struct score_table *table)
{
    free(table->slots);
    *table = (struct score_table){0};
}

static void count_groups(struct group_census *census, uint64_t n, uint64_t c, uint64_t groups)
{
    if (n == 0 || groups == 0)
        return;
    census->fewest_samples = census->groups ? MIN(census->fewest_samples, n) : n;
    census->most_samples = MAX(census->most_samples, n);
    census->groups += groups;
    census->by_share[c == n ? SHARE_BANDS - 1 : howmany(c * (SHARE_BANDS - 2), n)] += groups;
}

struct group_census score_table_census(const struct score_table *table)
{
    struct group_census census = {0};
    for (size_t i = 0; i < table->capacity; i++)
        count_groups(&census, table->slots[i].samples, table->slots[i].passed, 1);
    census.unjudged = table->used - census.groups;
    for (uint64_t passed = 0; passed < 2; passed++)
        count_groups(&census, 1, passed, table->loners[passed]);
    return census;
}

/* As a product of ratios, since the binomials themselves overflow. */
static long double estimate(uint64_t n, uint64_t c, uint64_t k)
{
    if (n - c < k)
        return 1;
    long double all_fail = 1;
    for (uint64_t i = 0; i < k; i++)
        all_fail *= (long double)(n - c - i) / (n - i);
    return 1 - all_fail;
}

struct pass_at score_table_pass_at(const struct score_table *table, uint64_t k)
{
    uint64_t groups = table->loners[0] + table->loners[1];
    struct pass_at pass = {.k = k, .short_groups = k > 1 ? groups : 0};
    long double sum = table->loners[1];
    for (size_t i = 0; i < table->capacity; i++) {
        const struct group_score *group = &table->slots[i];
        groups += group->samples > 0;
        if (group->samples >= k)
            sum += estimate(group->samples, group->passed, k);
        else
            pass.short_groups += group->samples > 0;
    }
    pass.is_known = groups > 0 && pass.short_groups == 0;
    pass.value = pass.is_known ? (double)(sum / groups) : 0;
    return pass;
}
