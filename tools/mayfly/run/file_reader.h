/* Takes a file or folder out of a lasting sandbox piece by piece, so that nobody holds it whole.
 * The rules of files.h hold. */
#pragma once

#include "mayfly/run/visit.h"

/* Starts as FILE_READER_NONE, and is bound as a visit is. */
struct file_reader {
    struct visit visit;
    struct frame_fetch caps;
    uint64_t bytes, entries;

    /* The present entry. Its path begins with the last name of the one that was asked for. */
    struct frame_entry entry;
    int64_t modified_ns;
    char path[ENTRY_MAX_PATH + 1];
    uint64_t left; /* of its content */
};

#define FILE_READER_NONE    \
    {                       \
        .visit = VISIT_NONE \
    }

/* Follows the path if it is a link, and stops at the first entry. Unless that is of the `kind`,
 * ENTRY_FILE or ENTRY_FOLDER, it fails. A relative path starts at /job. */
int file_reader_open(struct file_reader *reader, const struct job *job, const char *path,
                     enum entry_kind kind, const struct job_front *front, struct result *result);

/* Gives the next piece of the entry's content, which lasts until the next call, or 0 at its end. */
ssize_t file_reader_read(struct file_reader *reader, const void **data);

/* After that end: returns 1 with the next entry, or 0 if there is none. */
int file_reader_next(struct file_reader *reader);

void file_reader_close(struct file_reader *reader);
