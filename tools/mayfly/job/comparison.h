/* Whether a case's output is the expected one. This is decided on the host. */
#pragma once

#include "mayfly/common/blob.h"

enum comparison_kind {
    COMPARE_LINES, /* but for white space at the end of each line and of the output */
    COMPARE_EXACT,
    COMPARE_TOKENS,
    COMPARE_FLOAT, /* as tokens; numbers may differ by the tolerance, absolutely or relatively */
};

struct comparison {
    enum comparison_kind kind;
    double tolerance;
    bool has_exact_integers; /* where a whole number is expected, there is no tolerance */
    bool ignores_case;       /* of ASCII letters */
};

/* Whether two words that differ are both decimal numbers, and close enough. */
bool comparison_numbers_match(const struct comparison *comparison, const char *got,
                              const char *wanted);

/* Returns 0 if they match, or else the line of `output`, from 1, at which they first differ. It
 * fails only if `output` cannot be read. */
ssize_t comparison_find_difference(const struct comparison *comparison, const struct blob *output,
                                   const struct bytes *expected);
