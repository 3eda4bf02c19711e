/* One file of `job->sandbox`. A relative path starts at /job. These fail as the
 * calls of lasting.h do. */
#pragma once

#include "mayfly/run/run.h"

/* Fills the empty `content`. -EISDIR for a folder. The front must have no `out_fd`. */
int one_file_read(const struct job *job, const char *path, const struct job_front *front,
                  struct blob *content, struct result *result);

/* Makes the folders above it too. `content` is only borrowed. */
int one_file_write(const struct job *job, const char *path, const struct bytes *content,
                   const struct job_front *front, struct result *result);
