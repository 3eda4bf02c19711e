/* Small files of the sandbox's that the agent reads and writes as root. An image, or a job that ran
 * earlier, may have put anything in their place. */
#pragma once

/* The text of a regular file that every user can read, or else NULL. The caller frees it. */
char *system_file_read(const char *path);

/* The same, whoever may read it. */
char *system_file_read_private(const char *path);

/* Returns a new file in the place of whatever is at `path`, or -1 with errno set. */
int system_file_replace(const char *path);

/* Replaces the file, or writes over it where it is a mount point. */
int system_file_write(const char *path, const char *text);
