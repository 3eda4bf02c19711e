/* What the jobs took of time or of memory: its spread, and the jobs that took the most. */
#pragma once

#include "mayfly/fronts/report/sample.h"
#include "vmm/base/units.h"

#define MAX_RANKED 10
#define COST_BANDS 18

enum cost_unit {
    COST_TIME,   /* wall_ms */
    COST_MEMORY, /* peak_rss_bytes, or else peak_memory_bytes */
    COST_UNIT_COUNT,
};

struct ranked_job {
    struct job_mention job;
    double cost;
    enum sample_field field; /* that `cost` came from */
};

/* Starts with only `unit` set. */
struct costs {
    enum cost_unit unit;
    uint64_t bands[COST_BANDS][2];     /* the jobs that did not pass, and those that did */
    struct ranked_job top[MAX_RANKED]; /* the most costly first */
    size_t top_count;
};

/* Passes over a job that has no such cost, as when it never ran. */
void costs_add(struct costs *costs, const struct sample *sample);

struct unit_text costs_format(const struct costs *costs, double cost);
struct unit_text costs_band_name(const struct costs *costs, size_t band);
