/* How busy the processors are that this process may run on. */
#pragma once

#include <stdint.h>

/* Starts as all zeros. */
struct cpu_gauge {
    uint64_t busy_ticks, all_ticks;
};

/* Returns how many were busy since the last call, or a negative number if that is not known. */
double cpu_gauge_read(struct cpu_gauge *gauge);
