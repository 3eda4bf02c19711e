/* The engine's configuration, rewritten for crun in the guest: with the guest's paths, and without
 * what concerns only the host. Both return NULL on failure. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "mayfly/job/limits.h"
#include "vmm/base/error.h"

/* `stand_in` is the process whose mount namespace holds the container's view. */
json_t *guest_config_make(const json_t *config, const struct limits *limits, pid_t stand_in,
                          struct error *error);

json_t *guest_process_make(const json_t *process, pid_t stand_in);
