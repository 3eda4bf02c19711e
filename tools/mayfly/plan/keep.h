/* Plans a job with `keep`: a call to the sandbox's kept interpreter. */
#pragma once

#include "mayfly/plan/plan.h"

/* Makes the task's command, once its source and settings are planned. */
int keep_plan(struct plan *plan, const struct job *job, struct error *error);
