/* The pieces of a page. Text that is passed in is only ever text there. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* All up to the content: the style, and a policy that allows nothing else. */
void html_begin(FILE *to, const char *title);
void html_end(FILE *to);

/* Keeps newlines and tabs, and shows other controls and hidden characters as text_escape does. */
void html_write(FILE *to, const char *data, size_t size);

/* `before` and `after` are markup. */
void html_wrap(FILE *to, const char *before, const char *text, const char *after);

/* A bar of two colours, whose full length stands for `scale`. */
void html_bar(FILE *to, double passed, double others, double scale);

/* With commas between the thousands. */
void html_count(FILE *to, uint64_t count);
