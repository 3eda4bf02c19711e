/* A job's `test`: source that follows its code, and must be run to its end. */
#pragma once

#include "mayfly/plan/source.h"
#include "mayfly/run/attempt.h"

/* For an attempt that has ended. Turns `ok` into `wrong_answer` if a test left no mark. */
void test_judge(const struct source *source, struct attempt *attempt, struct result *result);
