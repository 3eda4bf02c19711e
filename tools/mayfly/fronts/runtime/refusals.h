/* What a container in a VM cannot have. Each is refused by name, and none is dropped in silence. */
#pragma once

#include <jansson.h>

#include "vmm/base/error.h"

/* The first leaves the "process" to the second. */
int refusals_check(const json_t *config, struct error *error);
int refusals_check_process(const json_t *process, struct error *error);
