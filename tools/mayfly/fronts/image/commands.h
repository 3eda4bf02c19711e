/* The commands under `mayfly image`. */
#pragma once

#include "mayfly/command/options.h"
#include "mayfly/image/store.h"

extern const struct command image_build_command, image_import_command, image_ls_command,
    image_rm_command;

/* --tenant, for a target that is a `char *`. */
extern const struct setting image_tenant_settings[];

/* draft_publish, once the audit log has a record of `action`. */
int image_publish(struct image_draft *draft, const char *tenant, const char *action,
                  const struct image *image, struct error *error);
