/* The files that a body holds, such as an archive or a form, set aside on the disk so that the
 * policy can see them all before any is written. These fail through the request. */
#pragma once

#include "mayfly/fronts/service/sandbox_call.h"

/* Starts as `{.call = ...}`, with a call that has been entered. */
struct unpacked {
    struct sandbox_call *call;
    struct file_list files; /* with their sizes, and as yet no content */
    struct blob content;    /* of all, one after the other */
    size_t path_bytes;
};

/* Begins a file at an absolute path. `mode` is as in struct listed_file. A file with no permissions
 * gets those of one_file_write. */
int unpacked_add(struct unpacked *unpacked, const char *path, mode_t mode);
int unpacked_append(struct unpacked *unpacked, const void *data, size_t size);

/* Writes them all into the sandbox. They take the place of the request's body. */
int unpacked_put(struct unpacked *unpacked);

void unpacked_free(struct unpacked *unpacked);
