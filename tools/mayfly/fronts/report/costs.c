#include "mayfly/fronts/report/costs.h"

#include <stdio.h>
#include <string.h>

#include "vmm/base/cleanup.h"

/* The most that a job in the band took. The last band has no limit. */
static double band_limit(enum cost_unit unit, size_t band)
{
    static const double ms[COST_BANDS - 1] = {1,   2,   5,   10,  20,  50,  100,  200, 500,
                                              1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 6e5};
    return unit == COST_TIME ? ms[band] : (double)(MIB << band);
}

static void rank(struct costs *costs, const struct sample *sample, enum sample_field field)
{
    double cost = sample_number(sample, field);
    size_t place = costs->top_count;
    while (place > 0 && costs->top[place - 1].cost < cost)
        place--;
    if (place == MAX_RANKED)
        return;
    costs->top_count = MIN(costs->top_count + 1, MAX_RANKED);
    struct ranked_job *ranked = &costs->top[place];
    memmove(ranked + 1, ranked, (costs->top_count - 1 - place) * sizeof *ranked);
    sample_mention(sample, &ranked->job);
    ranked->cost = cost;
    ranked->field = field;
}

void costs_add(struct costs *costs, const struct sample *sample)
{
    enum sample_field field = SAMPLE_WALL_MS;
    if (costs->unit == COST_MEMORY)
        field = sample_number(sample, SAMPLE_PEAK_RSS) > 0 ? SAMPLE_PEAK_RSS : SAMPLE_PEAK_MEMORY;
    double cost = sample_number(sample, field);
    if (cost == 0)
        return;
    size_t band = 0;
    while (band < COST_BANDS - 1 && cost > band_limit(costs->unit, band))
        band++;
    costs->bands[band][sample->verdict == VERDICT_OK]++;
    rank(costs, sample, field);
}

/* With one decimal and its unit, so that a column is easy to compare. */
struct unit_text costs_format(const struct costs *costs, double cost)
{
    struct unit_text shown;
    if (costs->unit == COST_MEMORY)
        snprintf(shown.text, sizeof shown.text, "%.1f MiB", cost / MIB);
    else if (cost < 1000)
        snprintf(shown.text, sizeof shown.text, "%.1f ms", cost);
    else
        snprintf(shown.text, sizeof shown.text, "%.2f s", cost / 1000);
    return shown;
}

struct unit_text costs_band_name(const struct costs *costs, size_t band)
{
    static const struct {
        double size;
        const char *name;
    } units[COST_UNIT_COUNT][2] = {
        [COST_TIME] = {{1, "ms"}, {1000, "s"}}, [COST_MEMORY] = {{MIB, "MiB"}, {GIB, "GiB"}}};
    bool is_last = band == COST_BANDS - 1;
    double low = band > 0 ? band_limit(costs->unit, band - 1) : 0;
    double high = is_last ? low : band_limit(costs->unit, band);
    size_t larger = low >= units[costs->unit][1].size;
    double size = units[costs->unit][larger].size;
    const char *unit = units[costs->unit][larger].name;
    struct unit_text name;
    if (is_last)
        snprintf(name.text, sizeof name.text, "over %.0f %s", low / size, unit);
    else
        snprintf(name.text, sizeof name.text, "%.0f–%.0f %s", low / size, high / size, unit);
    return name;
}
