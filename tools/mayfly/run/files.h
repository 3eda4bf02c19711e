/* The files of a lasting sandbox: finding, changing and watching them. file_reader.h, one_file.h
 * and lasting.h move their content, and the rules of lasting.h hold. A refusal by the sandbox
 * leaves its cause in the result's `os_error`.
 *
 * Reading has the permissions of the job's user. A change has them if the job is `as_user`, and may
 * otherwise be anywhere. */
#pragma once

#include <jansson.h>

#include "guest/protocol/lasting.h"
#include "mayfly/run/visit.h"

#define MAX_LISTED_FILES 100000

/* Reads a number of levels into a uint64_t. */
setter set_depth;

/* A relative path starts at `base`. The result has no empty name and no ".". */
int files_make_absolute(struct path *absolute, const char *base, const char *path,
                        struct result *result);

/* The guest has chosen its texts, which need not be UTF-8 and last only for the call. */
struct file_info {
    struct frame_file_info stat;
    const char *path, *name, *owner, *group;
    const char *target; /* of a link, or empty */
};

/* NULL if memory ran out. */
json_t *file_info_to_json(const struct file_info *info);

struct file_request {
    enum file_action action; /* any but FILE_WATCH */
    const char *path;        /* a relative one starts at /job */
    const char *destination; /* for FILE_MOVE */
    unsigned depth;          /* for FILE_LIST; 0 is 1 */
    mode_t mode;             /* for FILE_MAKE */

    /* May be NULL. Gets what is listed, found, made or moved. */
    int (*visit)(void *context, const struct file_info *info);
    void *context;
};

/* A `visit` that appends file_info_to_json to the array `context`. */
int file_info_append(void *context, const struct file_info *info);

int files_call(const struct job *job, const struct file_request *request,
               const struct job_front *front, struct result *result);

/* Begins to watch a folder, down to `depth` levels, on a visit that is not yet open. */
int files_watch(struct visit *visit, const struct job *job, const char *path, unsigned depth,
                const struct job_front *front, struct result *result);

struct file_event {
    enum file_change change;
    char path[ENTRY_MAX_PATH + 1]; /* beneath the folder */
};

/* Returns 1 with an event, or 0 at `until_ns` on the monotonic clock. Once the folder has gone, it
 * fails with an `os_error` of ENOENT. */
int files_next_event(struct visit *visit, struct file_event *event, int64_t until_ns);

const char *file_change_name(enum file_change change);
json_t *file_event_to_json(const struct file_event *event);
