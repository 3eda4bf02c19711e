/* Debian's crun sets a container up inside the guest, as it would on a host. */
#pragma once

#include "guest/init/process.h"
#include "guest/protocol/container.h"

/* Has crun do the action with the specification in the file `spec`. `process` must be open, with
 * pipes, and becomes the container's. A failure is in crun's words. */
int crun_spawn(struct process *process, const struct frame_container *request, const char *spec,
               struct error *error);

/* Lets the command of the created container run. */
int crun_start(struct error *error);

/* Moves the caller into the network namespace of the created container. */
int crun_join_network(struct error *error);
