/* What a job's test or function has left at its source's mark. For an attempt that has just run. */
#pragma once

#include "mayfly/plan/source.h"
#include "mayfly/run/attempt.h"

/* An `ok` becomes `wrong_answer` if the job has a test that did not reach its end. */
void test_judge(const struct source *source, struct attempt *attempt, struct result *result);

/* An `ok` becomes `wrong_answer` unless the job's function has returned what the case expects. */
void test_judge_value(const struct source *source, const struct comparison *comparison,
                      const struct test_case *test_case, struct attempt *attempt,
                      struct result *result);
