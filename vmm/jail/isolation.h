/* The steps that cut a process off from the host: identity, namespaces, root and capabilities.
 *
 * They are bare system calls, so that the owner can try them in the child of a threaded
 * program and report what a monitor would get. */
#pragma once

#include <sched.h>
#include <stdbool.h>

/* The namespaces that an owner makes at clone time, besides the user namespace that one who is not
 * root needs to make them. The monitor always makes its mount namespace itself: emptying one that
 * only seemed to be its own would take the root away from other processes. */
#define OWNER_NAMESPACES \
    (CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

enum isolation_step {
    ISOLATE_IDENTITY,
    ISOLATE_USER_NAMESPACE,
    ISOLATE_MOUNT_NAMESPACE,
    ISOLATE_NETWORK_NAMESPACE,
    ISOLATE_IPC_NAMESPACE,
    ISOLATE_UTS_NAMESPACE,
    ISOLATE_CGROUP_NAMESPACE,
    ISOLATE_EMPTY_ROOT,
    ISOLATE_CAPABILITIES,
    ISOLATE_NO_NEW_PRIVILEGES,
    ISOLATE_STEP_COUNT,
};

/* For each step, 0 or a negative errno. */
struct isolation_steps {
    int status[ISOLATE_STEP_COUNT];
};

/* Takes every step that it can. `has_owner_namespaces` skips those that the clone took. */
void isolation_enter(struct isolation_steps *isolation, bool has_owner_namespaces);

/* Whether `status` means that this host never grants what was asked. A shortage of memory or of
 * namespaces is no refusal: load must not weaken the jail. */
bool isolation_is_refusal(int status);

/* Whether the monitor goes on after `step` has failed with `status`. */
bool isolation_may_skip(enum isolation_step step, int status);

/* The CLONE_NEW* kinds whose quota is zero. Asking for one gives the same ENOSPC as running out. */
int isolation_namespaces_turned_off(void);

const char *isolation_step_name(enum isolation_step step);
