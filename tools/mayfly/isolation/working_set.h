/* A template's working set is the pages that most jobs touch. To find it, a clone that is then
 * thrown away runs a short job of our own. */
#pragma once

#include "mayfly/isolation/isolation.h"

/* Succeeds if the agent reported the job's end, whatever that was. */
int working_set_touch(struct sandbox *sandbox, const struct sandbox_spec *spec, int64_t timeout_ns,
                      struct result *result);

/* Has the agent set up a network that leads nowhere, on a new link. What that changes in the
 * guest's files stays, so a template that has been through it spares its clones the work. */
int working_set_open_network(struct sandbox *sandbox, const struct sandbox_spec *spec,
                             struct link *link, int64_t timeout_ns, struct result *result);

/* The variables that most jobs of this shape have. A runner that has them already starts sooner. */
int working_set_variables(const struct sandbox_spec *spec, struct texts *env,
                          struct result *result);
