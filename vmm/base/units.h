/* Sizes and times as people write them. */
#pragma once

#include <stdint.h>

#include "vmm/base/error.h"

#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)

/* Reads 256M, 256m, 256MB, 256MiB or 1.5G, all binary. A bare number is bytes. */
int parse_size(const char *text, uint64_t *bytes, struct error *error);

/* Reads 500ms, 2s, 1.5m, 24h or 7d. A bare number is seconds. */
int parse_duration(const char *text, int64_t *ns, struct error *error);

/* Reads a whole decimal number from `min` to `max`. */
int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count, struct error *error);

/* Returned by value, so that `format_size(n).text` can be an argument of printf. */
struct unit_text {
    char text[32];
};

struct unit_text format_size(uint64_t bytes);
struct unit_text format_duration(int64_t ns);
