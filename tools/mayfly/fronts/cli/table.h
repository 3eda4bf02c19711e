/* Prints a list of JSON objects, as they are or as a table. */
#pragma once

#include "mayfly/fronts/cli/lasting.h"

/* A list of these ends with one that has no key. */
struct column {
    const char *title;
    const char *key; /* a number is shown as a size if this ends in "_bytes" */
};

int table_print(struct call *call, const json_t *rows, const struct column *columns);
