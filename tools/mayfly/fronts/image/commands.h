/* The commands under `mayfly image`. */
#pragma once

#include "mayfly/command/options.h"

extern const struct command image_build_command, image_import_command, image_ls_command,
    image_pull_command, image_rm_command;
