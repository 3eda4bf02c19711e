/* The images that come with Mayfly, which all tenants share. Each has a recipe in the library. One
 * that was not installed ready-made is built on first use, into the user's cache folder, except
 * in an installation from `make dist`, where each image comes in an archive. */
#pragma once

#include "mayfly/image/image.h"

bool builtin_exists(const struct places *places, const char *name);

/* Whether no other image may have its name. Users had images of the later names before Mayfly. */
bool builtin_is_reserved(const struct places *places, const char *name);

/* Adds their names, in order. */
int builtin_list(struct texts *names, const struct places *places, struct error *error);

/* -ENOENT if it has not been built. */
int builtin_find(struct image *image, const struct places *places, const char *name,
                 struct error *error);

/* Builds it, or waits for whoever is doing so, with progress on stderr. -ENOPKG if that fails or
 * its archive is needed, and -ECANCELED if a signal that the caller has blocked asks it to stop. */
int builtin_build(const struct places *places, const char *name, struct error *error);

/* The folder in which they are built. It may not exist yet. */
int builtin_find_cache(struct path *cache, struct error *error);
