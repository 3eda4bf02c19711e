/* Reads the members of a JSON object one at a time, so that the caller has the text of each value.
 * jansson's own numbers would round or refuse a 64-bit seed. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "mayfly/common/bytes.h"
#include "vmm/base/error.h"

/* Starts with only the first group set. The rest describes the member last read. */
struct json_members {
    const char *text;
    size_t size;
    const struct mapping *mapping; /* that of `text`, if it has one */
    bool is_lenient;               /* it also takes all that json_tokens.h does */
    bool is_array;                 /* its members are elements, with no key */

    size_t at;
    json_t *key;
    json_t *value; /* in which every number is a real, and a string may hold NUL */
    const char *value_text;
    size_t value_size;
    bool is_repaired;  /* the text is not standard JSON */
    bool lacks_number; /* and `value` has null in the place of one */
};

/* Returns 1 with the next member, or 0 at the end of the text. A value that would take far more
 * memory than its text is refused, with -E2BIG. */
int json_members_next(struct json_members *members, struct error *error);

/* For the members of the array or object that was last read. */
struct json_members json_members_within(const struct json_members *outer);

/* Fails if the member `lacks_number`. */
int json_members_check_numbers(const struct json_members *member, struct error *error);

void json_members_free(struct json_members *members);
