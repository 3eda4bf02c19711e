/* Work on a file, or on a folder with all that it holds. No link is followed. */
#pragma once

#include <dirent.h>
#include <stdbool.h>

/* NULL, with errno set, unless `name` is a folder. */
DIR *file_tree_open(int parent, const char *name);
void file_tree_close(DIR **folder);

bool file_name_is_dots(const char *name);

/* `budget` counts down the entries, since a job can add to them meanwhile. It goes on after a
 * failure, and returns the first. */
int file_tree_remove(int parent, const char *name, unsigned *budget);

/* As renameat, but it copies and removes where it must, as mv does. */
int file_tree_move(int from_parent, const char *from, int to_parent, const char *to,
                   unsigned *budget);
