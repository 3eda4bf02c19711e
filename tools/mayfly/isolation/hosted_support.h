/* What a level without a VM can do on this host, for this user. */
#pragma once

#include "mayfly/isolation/hosted.h"

/* Refuses a limit that was asked for and cannot be enforced. Notes in `config` what the rest need.
 */
int hosted_admit(const struct hosted_level *level, const struct limits *asked,
                 struct warden_config *config, struct error *error);

/* Says whether jobs can run, and then `program` is the engine's path. `use` says what for. */
bool hosted_diagnose(const struct hosted_level *level, const char *use, const struct places *places,
                     struct path *program, struct findings *findings);
