/* A working set is the pages that most jobs of a kind touch. To find it, a clone that is then
 * thrown away runs a short job of our own, so it says nothing of any user's job. */
#pragma once

#include "mayfly/isolation/isolation.h"

/* In the order of a template's lists of pages. */
enum working_set {
    WORKING_SET_COMMAND,
    WORKING_SET_SCRIPT,  /* under the warm runner */
    WORKING_SET_IMPORTS, /* of a script to which the runner hands modules */
};

/* How many of those the image's templates have. */
unsigned working_set_count(const struct image *image);

/* The one that suits the sandbox's hints. */
enum working_set working_set_choose(const struct image *image, const struct sandbox *sandbox);

/* Succeeds if the agent reported the job's end, whatever that was. */
int working_set_touch(struct sandbox *sandbox, const struct sandbox_spec *spec,
                      enum working_set kind, int64_t timeout_ns, struct result *result);

/* Has the agent set up a network that leads nowhere, on a new link. What that changes in the
 * guest's files stays, so a template that has been through it spares its clones the work. */
int working_set_open_network(struct sandbox *sandbox, const struct sandbox_spec *spec,
                             struct link *link, int64_t timeout_ns, struct result *result);

/* The variables that most jobs of this shape have. A runner that has them already starts sooner. */
int working_set_variables(const struct sandbox_spec *spec, struct texts *env,
                          struct result *result);
