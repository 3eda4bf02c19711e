/* Where a batch's results go: stdout or another stream, or a file that can be resumed. */
#pragma once

#include "mayfly/common/nonblocking.h"
#include "mayfly/common/places.h"
#include "mayfly/common/sink.h"

/* Starts as `{.fd = -1}`. */
struct output {
    const char *name; /* for messages; borrowed */
    int fd;
    struct nonblocking_writer writer;
    bool is_file;     /* then it is locked, and the rest is set */
    struct path path; /* with no symbolic link in it */
    off_t size;
};

/* A NULL path, or "-", is stdout. A file is created if need be, and is never changed here. */
int output_open(struct output *output, const char *path, int input_fd, struct error *error);

/* Cuts a file short. */
int output_truncate(struct output *output, off_t size, struct error *error);

/* Puts `fd`, which is open for appending at `path`, in the file's place, and takes it. */
int output_replace(struct output *output, int *fd, const char *path, struct error *error);

/* Writes the line that `produce` gives to its sink. A file gets the whole line or none of it. Waits
 * for a slow reader until `cancel_fd` is readable. One thread at a time. */
int output_write(struct output *output, int (*produce)(void *context, struct sink sink),
                 void *context, int cancel_fd, struct error *error);

/* Waits until a file is on its disk. */
int output_sync(struct output *output, struct error *error);

void output_close(struct output *output);
