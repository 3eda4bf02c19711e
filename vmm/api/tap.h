/* The host's end of a network card. */
#pragma once

#include "vmm/base/error.h"

/* Opens the tap of that name in the caller's network namespace, or creates one that lasts as long
 * as the descriptor. It carries bare frames. -EBUSY if another process has it. */
int tap_open(const char *name, struct error *error);

/* For a descriptor from elsewhere: fails unless it carries one bare frame in each message. */
int tap_check(int fd, struct error *error);
