/* Making a process in namespaces of its own, safely from a program with several threads. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct spawn {
    /* Runs with every signal blocked, and must exec or _exit. It may take no lock of libc's. */
    int (*child)(struct spawn *);
    void *context;
    /* Otherwise the child borrows the caller's memory, which costs nothing however large that is,
     * and must not change its user. Either way the caller sleeps until the exec or the exit. */
    bool copy_memory;
    int cgroup_fd; /* the cgroup to be born in, or -1 */
    /* The child may get the pair in shared_namespaces.h, in place of two of its own. */
    bool may_share_namespaces;

    /* Set by spawn_start. The child can read the first two. */
    int namespaces;       /* the CLONE_NEW* kinds that it got: none, or at least CLONE_NEWPID */
    bool lacks_clone3;    /* so the child must reset signal handlers and join the cgroup itself */
    int namespace_status; /* why the host refused the namespaces */
    pid_t pid;
    int pidfd;
};

/* Asks for OWNER_NAMESPACES, and goes without what the host forbids. Returns a negative errno. */
int spawn_start(struct spawn *spawn);

/* For the child: starts a session, and keeps across exec what isolation_enter will need. */
int spawn_prepare_exec(const struct spawn *spawn);

/* Waits for the process to end, and reaps it. */
void spawn_reap(int pidfd);
