/* Finds the "id" of a job that is too large to parse, in pieces of its text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as all zeros. */
struct id_finder {
    uint64_t depth;
    bool is_quoted, is_escaped;
    bool has_found; /* `text` is then a JSON object with only that member */
    size_t size;
    char text[8192];
};

void id_finder_feed(struct id_finder *finder, const char *data, size_t size);
