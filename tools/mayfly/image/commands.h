/* The commands under `mayfly image`. */
#pragma once

#include "mayfly/command/options.h"

extern const struct command image_build_command, image_import_command, image_ls_command,
    image_rm_command;

/* --tenant, for a target that is a `char *`. */
extern const struct setting image_tenant_settings[];
