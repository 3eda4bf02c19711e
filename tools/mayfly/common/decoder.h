/* Turns a stream that may be gzip, UTF-16 or both into UTF-8, a piece at a time. It never waits for
 * more input than it needs to return something. */
#pragma once

#include <stdbool.h>
#include <zlib.h>

#include "mayfly/common/encoding.h"
#include "vmm/base/error.h"

/* Starts with only the descriptors set, which are borrowed. */
struct decoder {
    int fd;
    int cancel_fd; /* or -1 */

    bool has_begun;
    bool has_ended;   /* `fd` has; a terminal would say so only once */
    struct bytes raw; /* read from `fd` */
    bool is_gzip;
    bool within_member;
    z_stream gzip;
    enum encoding encoding;
    struct bytes plain; /* unpacked, and not yet handed on */
};

/* Appends some text and returns 1, or returns 0 at the end. -ECANCELED once `cancel_fd` is
 * readable. */
int decoder_read(struct decoder *decoder, struct bytes *to, struct error *error);

void decoder_free(struct decoder *decoder);

/* Appends one read's worth of `fd` as it is, and returns as decoder_read does. */
int read_piece(int fd, int cancel_fd, struct bytes *to, struct error *error);
