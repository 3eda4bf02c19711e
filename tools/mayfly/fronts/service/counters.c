#include "mayfly/fronts/service/counters.h"

#include "vmm/base/io.h"

const int64_t histogram_bounds_ns[HISTOGRAM_BOUNDS] = {
    5 * NS_PER_MS,     10 * NS_PER_MS,     25 * NS_PER_MS,     50 * NS_PER_MS,
    100 * NS_PER_MS,   250 * NS_PER_MS,    500 * NS_PER_MS,    NS_PER_SECOND,
    5 * NS_PER_SECOND, 15 * NS_PER_SECOND, 60 * NS_PER_SECOND, 300 * NS_PER_SECOND,
};

void histogram_add(struct histogram *histogram, int64_t ns)
{
    int bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && ns > histogram_bounds_ns[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_ns += (uint64_t)ns;
}
