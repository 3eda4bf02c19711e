/* What an archive holds: a root file system, or a saved image, perhaps inside a folder. */
#pragma once

#include "mayfly/image/listing.h"

/* Returns 1 and the path of its folder for a saved image, and 0 for a root file system for this
 * machine. Fails for anything else that it can recognize. */
int tarball_identify(struct listing *listing, struct path *saved, struct error *error);
