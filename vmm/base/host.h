/* What the monitor and its owner must know of the host's processor. Each architecture's arch_host.h
 * defines all of this, inline:
 *
 *   bool host_has_virtualization(void)
 *       Whether the processor can run guests. A /dev/kvm on one that cannot is a software back end,
 *       on which a guest can take the host down: ask this before opening it.
 *   NO_VIRTUALIZATION_SIGN, KVM_REMEDY
 *       For messages: how a host shows that it cannot, and what makes a missing /dev/kvm appear.
 *   bool cpuinfo_may_virtualize(const char *word)
 *       Whether this word of /proc/cpuinfo shows that Linux can use that ability.
 *   struct processor_identity processor_identify(void)
 *       Tells one model of processor from another, for caches of guest state.
 *   long clone3_call(struct clone_args *arguments, int (*child)(void *), void *argument)
 *       Runs `child(argument)`, which must not return, in a new process on the stack that
 *       `arguments` names, aligned to 16. libc does not offer that. Gives the pid or a negative
 * errno. OCI_ARCHITECTURE, OCI_BASE_VARIANT, ELF_ARCHITECTURE What container images and ELF files
 * call the architecture. ARCH_WAITING_CALLS The system calls behind libc's poll and epoll_wait, by
 * name. ARCH_SNAPSHOT_IOCTLS The KVM requests that read a machine's state, for the jail to allow.
 */
#pragma once

#include <errno.h>
#include <unistd.h>

#include "arch_host.h"
#include "vmm/base/error.h"

/* A snapshot is mapped, and memory is given back, in the guest's pages. */
static inline int check_page_size(struct error *error)
{
    if (getpagesize() == 4096)
        return 0;
    return fail(error, EMEDIUMTYPE,
                "this host's kernel has pages of %d KiB, and microVMs need one with pages of 4 KiB",
                getpagesize() / 1024);
}
