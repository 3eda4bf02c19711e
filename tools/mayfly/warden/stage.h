/* What an engine starts from, made in the sandbox's own namespaces: a root in which writes go to
 * memory of a capped size, over the image's tree. Nothing of it can be seen from the host. */
#pragma once

#include "mayfly/warden/config.h"

/* Covered by the stage. Any folder that every host has would do. */
#define STAGE "/tmp"
#define STAGE_ROOT STAGE "/root"

/* Becomes the root of the new user namespace, and builds the stage. `all_ids` is what
 * ids_map gave. */
int stage_build(const struct warden_config *config, bool all_ids, struct error *error);

/* Only tries the mounts, with an empty image. */
int stage_try(bool all_ids, struct error *error);
