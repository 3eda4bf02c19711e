/* Reads the members of a JSON object one at a time, so that the caller has the text of each value.
 * jansson's own numbers would round or refuse a 64-bit seed. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "mayfly/common/bytes.h"
#include "vmm/base/error.h"

/* Starts with only `text`, `size` and perhaps `mapping` set. The rest describes the member last
 * read. */
struct json_members {
    const char *text;
    size_t size;
    const struct mapping *mapping; /* that of `text`, if it has one */
    size_t at;

    json_t *key;
    json_t *value; /* in which every number is a real, and a string may hold NUL */
    const char *value_text;
    size_t value_size;
};

/* Returns 1 with the next member, or 0 at the end of the text. A value that would take far more
 * memory than its text is refused. */
int json_members_next(struct json_members *members, struct error *error);

void json_members_free(struct json_members *members);
