/* Writes beneath a folder, at relative paths that a guest chose. No link is ever followed, and only
 * files and folders are made. Failures are negative errnos. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* It is fine if the folder is there already. */
int beneath_make_folder(int folder_fd, const char *path);

/* When the folder that holds `path` was last modified. */
int beneath_parent_time(int folder_fd, const char *path, int64_t *modified_ns);

/* These set that time, of `path` itself or of the folder that holds it. */
int beneath_set_time(int folder_fd, const char *path, int64_t modified_ns);
int beneath_set_parent_time(int folder_fd, const char *path, int64_t modified_ns);

/* A file is written under another name, so that a failure leaves an earlier one whole. */
struct beneath_file {
    int fd;
    int parent_fd;
    const char *name;
    char draft[32];
};

/* -EEXIST if something other than a regular file has the name. A file that is there passes on its
 * permissions and, where the caller may set it, its owner. A new one takes from `mode` only whether
 * it can be run. `path` must last until beneath_file_close, which follows even a failure. */
int beneath_file_begin(struct beneath_file *file, int folder_fd, const char *path, mode_t mode);

/* Gives the file its name. */
int beneath_file_finish(struct beneath_file *file);

/* Removes a file that was not finished. */
void beneath_file_close(struct beneath_file *file);
