/* A JSON value beside its text, in which alone a large number has all its digits. */
#pragma once

#include "mayfly/common/json_members.h"

/* Both parts are borrowed. All zeros is a value that is absent. */
struct spelled {
    json_t *value;
    const char *text;
    size_t size;
};

/* The value of the member last read. */
struct spelled spelled_member(const struct json_members *members);

/* Neither absent nor null. */
bool spelled_is_given(struct spelled spelled);

/* Starts with only `array` set, which may be any value. */
struct spelled_items {
    struct spelled array;
    struct spelled item; /* the one last read */
    size_t count;
};

/* Returns 1 with the next item, 0 at the end, or -ENOMEM. */
int spelled_items_next(struct spelled_items *items);
