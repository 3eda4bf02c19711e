/* Reads the lines of a file that may be gzip or UTF-16, and holds one at a time. */
#pragma once

#include <stdint.h>

#include "mayfly/common/decoder.h"

/* Starts with only the decoder's descriptors set. */
struct line_reader {
    struct decoder decoder;

    /* The line last read, without white space or byte order marks before it. */
    const char *text;
    size_t size;
    uint64_t number; /* counts from 1, with blank lines */
    bool has_newline;

    struct bytes ahead;
    size_t at; /* in `ahead` */
};

/* Returns 1 with the next line that is not blank, or 0 at the end. */
int line_reader_next(struct line_reader *reader, struct error *error);

void line_reader_free(struct line_reader *reader);
