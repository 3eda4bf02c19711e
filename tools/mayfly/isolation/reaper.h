/* The one thread in a process that waits for its monitors to die.
 *
 * The kernel sleeps for tens of milliseconds while it takes a VM apart, which is longer than most
 * jobs. Each monitor does that sleeping by itself, so teardowns overlap. When the process exits, it
 * waits for those that are left. Any thread may call these. */
#pragma once

#include "vmm/api/monitor.h"
#include "vmm/base/units.h"

/* Dying monitors hold at most this part of the host's memory, and no more than the maximum. */
#define DYING_MEMORY_DIVISOR 32
#define MAX_DYING_BYTES GIB
/* One counts as at least this much, for what the kernel keeps beside its pages. */
#define MIN_MONITOR_BYTES (4 * MIB)
/* Each also holds a descriptor, and together at most this part of the process's limit. */
#define DYING_DESCRIPTORS_DIVISOR 8

/* As monitor_destroy, and the guest has likewise stopped on return. It waits for the teardown only
 * if the monitor does not fit within the bounds, so that whoever makes too many is held back. */
void reaper_add(struct monitor *monitor);

/* Waits until no monitor is dying. */
void reaper_drain(void);

/* For a command whose exit is its answer: a child process does the waiting that is left then. */
void reaper_skip_wait_at_exit(void);
