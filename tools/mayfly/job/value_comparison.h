/* Whether a function has returned the expected value. Both are JSON, as json_tokens.h reads it. */
#pragma once

#include "mayfly/job/comparison.h"

/* Objects match in any order, whole numbers of any size match exactly, 1 is 1.0, and NaN is NaN.
 * `returned` is hostile, and need not be JSON. Returns 1 if they match, and fails only for memory.
 */
int values_match(const struct comparison *comparison, const struct bytes *returned,
                 const struct bytes *expected);
