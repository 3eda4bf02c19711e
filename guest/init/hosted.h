/* What the agent does differently in a container or under gVisor. There the kernel is not its own,
 * so it sets no clock, setting or random state, and never syncs or reboots. */
#pragma once

#include "guest/init/machine.h"
#include "guest/init/user.h"
#include "guest/protocol/hosted.h"

/* The flags that this process was started with, or 0 if it is not a hosted agent. */
unsigned hosted_flags(int argc, char **argv);

int hosted_open(struct guest_machine *machine, unsigned flags, struct error *error);

/* Gives -EAGAIN if no stream is waiting, and -ESHUTDOWN once none will come. */
int hosted_accept(const struct guest_machine *machine);

/* Fits a user that has been looked up to the ids that the sandbox has. */
int hosted_fit_user(struct user *user, unsigned flags, struct error *error);

/* Turns a job's process into the user for good, with no more rights than a container's root. */
int hosted_confine(const struct user *user, unsigned flags);
