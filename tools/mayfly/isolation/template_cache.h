/* The folder of templates. Each is one snapshot file, named by a hash of all that it depends on,
 * and it appears whole or not at all. Any file here may be removed at any time. */
#pragma once

#include "mayfly/isolation/isolation.h"
#include "mayfly/isolation/template_files.h"

/* Writes a snapshot to the empty file `fd`, or fails through `result`. */
typedef int template_builder(int fd, const struct sandbox_spec *spec, struct result *result);

int template_key_make(struct template_key *key, const struct sandbox_spec *spec,
                      struct error *error);

/* Fails if MAYFLY_TEMPLATE_CACHE is not a size. */
int template_check_settings(struct error *error);

/* Returns the template, opened for reading. If there is none, or only an old one, one of the
 * callers that need it builds it while the others wait. One for which the cache has no room has no
 * name, and serves this caller alone. */
int template_open(const struct template_key *key, const struct sandbox_spec *spec,
                  template_builder *build, struct result *result);

void template_discard(const struct template_key *key, const struct places *places);

/* Removes templates that are too old to use or too many to keep, and what killed builders left.
 * Returns how many. */
unsigned template_collect_garbage(const struct places *places);
