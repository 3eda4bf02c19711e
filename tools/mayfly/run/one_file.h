/* One file of `job->sandbox`. A relative path starts at /job. These fail as the
 * calls of files.h do. */
#pragma once

#include "mayfly/run/run.h"

/* Writes it to the sink, following links. */
int one_file_read(const struct job *job, const char *path, struct sink sink, uint64_t max_bytes,
                  const struct job_front *front, struct result *result);

/* The permissions that a user has asked for. All zeros is none. */
struct file_mode {
    bool is_given;
    mode_t bits;
};

/* Reads octal digits, such as 600 or 0755, into a struct file_mode. */
setter set_file_mode;

/* A new file can be run only if it is a script or an ELF program. */
mode_t one_file_usual_mode(const struct bytes *content);

/* Makes the folders above it too. `content` is only borrowed. Unless `mode` is given, a file that
 * is there keeps its mode, and a new one gets the usual one. */
int one_file_write(const struct job *job, const char *path, const struct bytes *content,
                   struct file_mode mode, const struct job_front *front, struct result *result);
