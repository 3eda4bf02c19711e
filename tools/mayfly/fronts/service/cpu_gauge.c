#include "mayfly/fronts/service/cpu_gauge.h"

#include <ctype.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Of a line in /proc/stat. Those that follow are counted in these already. */
#define COLUMNS 8
#define IDLE_COLUMN 3

static void add_line(struct cpu_gauge *sum, char *columns)
{
    for (int column = 0; column < COLUMNS; column++) {
        uint64_t ticks = strtoull(columns, &columns, 10);
        sum->all_ticks += ticks;
        sum->busy_ticks += column == IDLE_COLUMN ? 0 : ticks;
    }
}

double cpu_gauge_read(struct cpu_gauge *gauge)
{
    cpu_set_t ours;
    FILE *times = sched_getaffinity(0, sizeof ours, &ours) < 0 ? NULL : fopen("/proc/stat", "re");
    if (!times)
        return -1;
    struct cpu_gauge before = *gauge;
    *gauge = (struct cpu_gauge){0};
    for (char line[256], *rest; fgets(line, sizeof line, times) && strncmp(line, "cpu", 3) == 0;) {
        size_t number = strtoul(line + 3, &rest, 10);
        if (isdigit((unsigned char)line[3]) && CPU_ISSET(number, &ours))
            add_line(gauge, rest);
    }
    fclose(times);
    if (before.all_ticks == 0 || gauge->all_ticks <= before.all_ticks)
        return -1;
    return ((double)gauge->busy_ticks - (double)before.busy_ticks) * CPU_COUNT(&ours) /
           (double)(gauge->all_ticks - before.all_ticks);
}
