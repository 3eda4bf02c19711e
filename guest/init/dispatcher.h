/* The life of PID 1 after boot: it reaps orphans, keeps the registry, and forks a session for each
 * stream.
 *
 * A fork is too dear for a clone. So the session that prepared a template stands by for the next
 * stream itself, and PID 1 sleeps through a whole job unless a second stream arrives. */
#pragma once

#include "guest/init/machine.h"
#include "guest/init/registry.h"

struct dispatcher {
    const struct guest_machine *machine;
    int events; /* an epoll instance that PID 1 waits on and sessions can alter */
    struct registry registry;
    int names_fd; /* the file of stand_ins.h */
};

/* Returns 0 when a job with root has asked for the machine to stop, or the host has gone. */
int dispatcher_run(const struct guest_machine *machine, struct error *error);

/* For a session: after suspend, new streams are left for it to accept, until it calls resume. */
int dispatcher_suspend(const struct dispatcher *dispatcher);
int dispatcher_resume(const struct dispatcher *dispatcher);
