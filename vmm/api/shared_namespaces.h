/* One empty network namespace and one empty IPC namespace, for many monitors of one owner.
 *
 * A network namespace is the dearest to make. Linux 6.1 frees only one IPC namespace in each RCU
 * period, so that an owner who makes them faster runs out. seccomp forbids the use of either. */
#pragma once

#include <sched.h>

#define SHARED_NAMESPACES (CLONE_NEWNET | CLONE_NEWIPC)

/* Calls `function` in a child that has entered them, and that borrows the caller's memory and
 * descriptors. Every signal must be blocked. Returns what it returned, or a negative errno without
 * calling it: on a host that refuses, and the first time, since many owners start one monitor. */
int shared_namespaces_run(int (*function)(void *context), void *context);
