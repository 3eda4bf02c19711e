/* Whether a job can have its mounts, and what they change in its plan. */
#pragma once

#include "mayfly/plan/plan.h"

/* For a plan that has its level, origin and user. Sets its `mounts`. */
int mounts_plan(struct plan *plan, const struct job *job, const struct places *places,
                struct error *error);

/* Whether one could cover what a template's interpreter has loaded, or its current folder. */
bool mounts_disturb_runner(const struct plan *plan);

/* The checks of mounts_plan that suit a container's root and binds. */
int mounts_check_container(const struct job *job, const struct places *places, struct error *error);
