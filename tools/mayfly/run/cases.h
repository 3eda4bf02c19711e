/* Runs a job once for each of its cases, each in a fresh sandbox, and judges the outputs. */
#pragma once

#include "mayfly/plan/plan.h"
#include "mayfly/run/admission.h"
#include "mayfly/run/attempt.h"
#include "mayfly/run/front.h"

/* `pattern` is an attempt that has not been run; its streams are not used. */
void cases_run(const struct admission *admission, const struct attempt *pattern,
               const struct job_front *front, struct result *result);
