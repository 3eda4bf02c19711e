/* Reads an object of a document by a table of its keys. Every mistake is named with its line. */
#pragma once

#include <stdbool.h>

#include "mayfly/common/setting.h"
#include "mayfly/config/document.h"

/* Reads the member `key` of `object`, and fails through the document. */
typedef int member_reader(void *field, const struct document *document, json_t *object,
                          const char *key);

/* Has one of `set` and `read`. A table ends with an entry that has no name. */
struct schema_key {
    const char *name;
    size_t offset;
    setter *set; /* for a string, number or boolean */
    enum {
        ONE_VALUE,
        SOME_VALUES, /* a list that is not empty, or one value */
        ANY_VALUES,  /* the same, or an empty list */
    } count;
    member_reader *read;
};

/* Every object may also have a "comment". */
int schema_read(void *target, const struct schema_key *keys, const struct document *document,
                json_t *object);

/* The index of `text`, in any letter case, among `names`, which end with NULL. */
int schema_choose(const char *const *names, const char *text, struct error *error);

/* Takes only the number 1. It needs no field. */
member_reader schema_read_version;
