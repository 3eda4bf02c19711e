/* Running the host's programs, such as bwrap, and Mayfly's own. Safe from a program with several
 * threads. */
#pragma once

#include <sys/types.h>

#include "mayfly/common/places.h"

/* Looks in PATH, then in the sbin folders, which a plain user's PATH lacks. If it is in neither,
 * the message says to install Debian's `package`. */
int program_find(const char *name, const char *package, struct path *path, struct error *error);

/* What a program run by program_run calls the descriptor that it was given. */
#define PROGRAM_PASSED_FILE "/proc/self/fd/3"

/* Starts argv[0], a path, with no input and with `passed_fd` unless that is -1. Returns 0, or a
 * negative errno, as the next does. */
int program_start(const char *const *argv, int output_fd, int passed_fd, pid_t *pid);

enum program_flag {
    PROGRAM_OWN_SESSION = 1, /* so that a terminal's signals do not reach it */
    PROGRAM_BARE = 2,        /* with no variables, in the root folder */
};

/* Starts a program with `socket` as its standard input, and no other descriptor of the caller's. */
int program_start_on_socket(const char *path, int socket, unsigned flags, pid_t *pid);

/* Runs argv[0], a path, to its end, with no input and with `passed_fd` unless that is -1. Fails
 * with the last line of its output if it does not exit with 0. */
int program_run(const char *const *argv, int passed_fd, struct error *error);
