/* Takes files out of a sandbox, from an agent that may lie about every one of them. */
#pragma once

#include "mayfly/agent/link.h"

/* Receives entries up to DONE, into the folder `folder_fd`, or into the result's files if that is
 * -1. What is left out is named in the result. Returns 1 if that was for a limit, and 0 if not. */
int download_files(struct link *link, int folder_fd, const struct frame_fetch *limits);

/* The same for a reply to FETCH. All of it goes at or beneath `name`, whatever the agent calls it.
 */
int download_as(struct link *link, int folder_fd, const char *name,
                const struct frame_fetch *limits);

/* Returns how many names a path has, or 0 unless it is relative and they are all plain. */
size_t download_path_depth(const char *path);
