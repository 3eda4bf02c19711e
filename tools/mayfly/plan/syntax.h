/* What the form of a job's source says about how it must be run. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "mayfly/common/bytes.h"

/* Whether it has an import or export statement, import.meta, or an await outside any function. */
bool javascript_needs_module(const struct bytes *code);

struct java_classes {
    char public_class[NAME_MAX - sizeof ".java.out"]; /* or if none is public, the first */
    char main_class[PATH_MAX];                        /* as `java` takes it */
};

/* The main class is the one that has a main method, and of several the public one. Source with no
 * class gets the name Main. */
void java_find_classes(const struct bytes *code, struct java_classes *classes);
