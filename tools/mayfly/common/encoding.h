/* Text files as Windows saves them. */
#pragma once

#include <stdbool.h>

#include "mayfly/common/bytes.h"

#define BYTE_ORDER_MARK "\ufeff"

enum encoding {
    ENCODING_UTF8,
    ENCODING_UTF16_LE,
    ENCODING_UTF16_BE
};

/* What the byte order mark of `text` says. Text with no mark is UTF-8. */
enum encoding encoding_by_mark(const struct bytes *text);

/* Moves the UTF-16 in `from` to the end of `to`, as UTF-8 with U+FFFD for what is broken. An
 * incomplete character at the end stays in `from`, unless `is_last`. */
int encoding_move_utf16(struct bytes *to, struct bytes *from, enum encoding encoding, bool is_last);

/* Drops a byte order mark, and turns the text into UTF-8 if the mark says UTF-16. Text with no mark
 * is left as it is. */
int encoding_make_utf8(struct bytes *text);

/* Turns CRLF into LF, if that is how the first line ends. Likewise CR, in a text with no LF that
 * ends in CR or would be one long comment. */
void encoding_make_unix_lines(struct bytes *text);
