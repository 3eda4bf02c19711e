/* Text that may be hostile or mistyped: checking it, making it safe to show, guessing at it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "mayfly/common/bytes.h"

bool text_is_utf8(const char *data, size_t size);

/* `size`, less the start of a UTF-8 character that it cuts in two. */
size_t text_whole_length(const char *data, size_t size);

/* Appends `data`, with U+FFFD for each piece that is not UTF-8. */
int text_append_repaired(struct bytes *to, const char *data, size_t size);

/* Writes `data` as one line of UTF-8 that cannot steer a terminal or reorder itself: controls,
 * invisible and bidirectional characters and stray bytes become escapes such as \n, \x1b and
 * \u202e. Escaping twice changes nothing. What does not fit in `capacity` (at least 16) is cut, and
 * marked with "...". */
void text_escape(char *to, size_t capacity, const char *data, size_t size);

/* Returned by value, so that `escaped(name).text` can be an argument of printf. */
struct escaped_text {
    char text[400];
};

struct escaped_text escaped(const char *text);

/* The number of characters to add, remove or change to make one word the other, ignoring case. */
size_t text_distance(const char *typed, const char *known);

/* Whether `text` can name a tenant, an image or a snapshot, and so a file. */
bool text_is_name(const char *text);
#define NAME_RULE "up to 64 letters, digits, '.', '_' and '-', beginning with a letter or digit"

/* Fills `to` with `digits` (at most 64) random hexadecimal digits and a NUL. */
void text_random_id(char *to, size_t digits);

/* Cuts the white space off the end of `output`, and returns its last line. */
const char *text_last_line(struct bytes *output);
