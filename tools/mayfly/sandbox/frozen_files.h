/* A frozen sandbox as files in a folder, for a snapshot or a pause. Failures are negative errnos.
 */
#pragma once

#include "mayfly/isolation/frozen.h"

extern const char *const frozen_part_names[FROZEN_PARTS];

/* Gives the open file `source` a name in the folder. */
int frozen_link_or_copy(int source, int folder, const char *name);

/* Writes a new file, and syncs it. */
int frozen_store_text(int folder, const char *name, const char *text);
