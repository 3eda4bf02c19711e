/* What `mayfly doctor` reports, gathered from the parts that know. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_FINDINGS 64

struct finding {
    char name[48];
    bool ok;
    char detail[512]; /* if it is not ok: why, and how to mend it */
    int64_t wall_ns;  /* if it was timed, else 0 */
};

struct findings {
    struct finding items[MAX_FINDINGS];
    size_t count;
};

/* Returns `ok`. */
bool findings_add(struct findings *findings, const char *name, bool ok, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* For the finding that was added last. */
void findings_set_time(struct findings *findings, int64_t wall_ns);
