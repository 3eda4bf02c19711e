/* Replaces given texts in a stream, however that is cut into pieces. No text may have a control
 * character.
 *
 * The end of a piece is held back while it may be the start of a text. Only a text's length and its
 * first two bytes decide that. If more did, a job that can have a server echo its guesses could see
 * which of them are held, and so learn the whole text a byte at a time. */
#pragma once

#include "mayfly/common/bytes.h"

/* Starts as all zeros. */
struct redactor {
    struct bytes redactions; /* a list */
    struct bytes held;       /* the end of the stream so far, which may be the start of a text */
};

int redactor_add(struct redactor *redactor, const char *text, const char *replacement);

/* Adds the text, and the three forms that it takes inside base64. */
int redactor_add_with_base64(struct redactor *redactor, const char *text, const char *replacement);

size_t redactor_count(const struct redactor *redactor);

/* Forgets all but the first `count` that were added. */
void redactor_keep_first(struct redactor *redactor, size_t count);

/* Takes the next bytes of the stream, and appends to `out` those that can be let go. Returns how
 * many texts it replaced. */
int redactor_run(struct redactor *redactor, const char *data, size_t size, bool is_last,
                 struct bytes *out);

void redactor_free(struct redactor *redactor);
