/* Turns the signals that ask a command to stop into a descriptor that jobs can watch. */
#pragma once

#include "vmm/base/error.h"

/* Returns a descriptor that is readable from SIGINT, SIGTERM or SIGHUP on. Call it before starting
 * any thread. */
int signals_watch(struct error *error);

/* The signal that arrived, or 0. The descriptor is then no longer readable. */
int signals_take(int fd);
