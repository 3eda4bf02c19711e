/* A template's working set is the pages that most jobs touch. To find it, a clone that is then
 * thrown away runs a short job of our own. */
#pragma once

#include "mayfly/isolation/isolation.h"

/* Succeeds if the agent reported the job's end, whatever that was. */
int working_set_touch(struct sandbox *sandbox, const struct sandbox_spec *spec,
                      struct result *result);
