/* Which of the host's user and group ids a sandbox gets. Its root is never the host's. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "vmm/base/error.h"

/* For root, the start of a range that no account has. For anyone else 0: the caller's own id is the
 * sandbox's root, and the others come from /etc/subuid and /etc/subgid if they are listed there. */
uid_t ids_first_private(void);

/* Writes the maps of the new user namespace that `pid` is in. Returns 1 if it got all of
 * HOSTED_ID_COUNT ids, and 0 if it got just one. Only a caller with no private ids may ask for
 * that. */
int ids_map(pid_t pid, bool just_one, struct error *error);

/* Whether ids_map can be expected to give them all. */
bool ids_are_plenty(void);
