/* Replaces given texts in a stream, however that is cut into pieces. No text may have a control
 * character. */
#pragma once

#include "mayfly/common/bytes.h"

/* Starts as all zeros. */
struct redactor {
    struct bytes redactions; /* a list */
    size_t longest;
    struct bytes held; /* the end of the stream so far, which may be the start of a text */
};

/* How much of the stream's end to hold back. */
enum holding {
    /* All that could be the start of some text of that length. Since the texts themselves do not
     * decide this, a reader cannot test its guesses by where the output is cut. */
    HOLD_BLINDLY,
    HOLD_STARTS, /* only what is the start of one of the texts */
    HOLD_NOTHING,
};

int redactor_add(struct redactor *redactor, const char *text, const char *replacement);

/* Adds the text, and the three forms that it takes inside base64. */
int redactor_add_with_base64(struct redactor *redactor, const char *text, const char *replacement);

size_t redactor_count(const struct redactor *redactor);

/* Forgets all but the first `count` that were added. */
void redactor_keep_first(struct redactor *redactor, size_t count);

/* Takes the next bytes of the stream, and appends to `out` those that can be let go. Returns how
 * many texts it replaced. */
int redactor_run(struct redactor *redactor, const char *data, size_t size, enum holding holding,
                 struct bytes *out);

void redactor_free(struct redactor *redactor);
