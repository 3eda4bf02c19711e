/* One file of `job->sandbox`. A relative path starts at /job. These fail as the
 * calls of lasting.h do. */
#pragma once

#include "mayfly/run/run.h"

/* Fills the empty `content`, following links. -EISDIR for a folder. The front must have no
 * `out_fd`. */
int one_file_read(const struct job *job, const char *path, const struct job_front *front,
                  struct blob *content, struct result *result);

/* The permissions that a user has asked for. All zeros is none. */
struct file_mode {
    bool is_given;
    mode_t bits;
};

/* Reads octal digits, such as 600 or 0755, into a struct file_mode. */
setter set_file_mode;

/* Makes the folders above it too. `content` is only borrowed. Unless `mode` is given, a file that
 * is there keeps its mode, and a new one can be run only if it is a script or an ELF program. */
int one_file_write(const struct job *job, const char *path, const struct bytes *content,
                   struct file_mode mode, const struct job_front *front, struct result *result);
