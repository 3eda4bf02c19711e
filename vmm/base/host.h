/* What the monitor and its owner must know of the host's processor. Each architecture's arch_host.h
 * defines all of this, inline:
 *
 *   bool host_has_virtualization(void)
 *       Whether the processor can run guests. A /dev/kvm on one that cannot is a software back end,
 *       on which a guest can take the host down: ask this before opening it.
 *   struct processor_identity processor_identify(void)
 *       Tells one model of processor from another, for caches of guest state.
 *   long clone3_call(struct clone_args *arguments, int (*child)(void *), void *argument)
 *       Runs `child(argument)`, which must not return, in a new process on the 16-byte-aligned
 * stack that `arguments` names. libc does not offer that. Gives the pid, or a negative errno.
 *   OCI_ARCHITECTURE, OCI_BASE_VARIANT, ELF_ARCHITECTURE
 *       What container images and ELF files call the architecture.
 *   ARCH_SNAPSHOT_IOCTLS
 *       The KVM requests that read a machine's state, for the jail to allow. */
#pragma once

#include "arch_host.h"
