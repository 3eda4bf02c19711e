/* What an OCI image's configuration says about running it, taken as Docker takes it. */
#pragma once

#include "mayfly/common/json.h"
#include "mayfly/image/image.h"
#include "mayfly/image/listing.h"

/* Fills the settings of an empty image. `config` is the member of that name, or NULL for none. */
int config_read(struct image *image, const json_t *config, struct error *error);

/* Does what depends on the image's files too: makes each VOLUME, and gives group 0 to a USER that
 * is a number with no account. */
int config_apply(struct image *image, const json_t *config, struct listing *files,
                 uint64_t max_entries, struct error *error);
