/* Reads the languages that the user has added, from languages.json in the XDG config folder. */
#pragma once

#include "mayfly/plan/language.h"

/* Starts as all zeros. The items borrow their texts from `root`. */
struct language_file {
    json_t *root;
    struct language *items;
    size_t count;
};

/* A missing file has no languages. */
int language_file_read(struct language_file *file, struct error *error);

void language_file_free(struct language_file *file);
