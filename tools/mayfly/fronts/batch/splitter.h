/* Cuts a batch's input into the texts of its jobs: lines, or items that may span lines. It holds
 * one at a time, and parses none. */
#pragma once

#include <stdint.h>

#include "mayfly/common/decoder.h"
#include "mayfly/job/id_finder.h"

enum splitter_mode {
    SPLIT_UNDECIDED,
    SPLIT_LINES,
    SPLIT_ARRAY,
    SPLIT_OBJECTS, /* each spread over lines, as jq prints them */
};

/* Starts with only the decoder's descriptors set. */
struct splitter {
    struct decoder decoder;

    /* The job last read. */
    uint64_t line;       /* counts from 1, and only rises. Where there are items, it counts those */
    bool is_item;        /* and not a line */
    struct bytes text;   /* with no white space around it */
    const char *flaw;    /* why there is no text, or NULL */
    struct id_finder id; /* of one that is too long */

    enum splitter_mode mode;
    struct bytes ahead;
    size_t at; /* in `ahead` */
};

/* Returns 1 with the next job, as soon as its last byte has arrived, or 0 at the end. */
int splitter_next(struct splitter *splitter, struct error *error);

void splitter_free(struct splitter *splitter);
