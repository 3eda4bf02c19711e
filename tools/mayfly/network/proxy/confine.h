/* How the proxy confines itself, before it reads anything from the guest. It stays in the host's
 * network namespace, which is all that it has and the monitor has not. */
#pragma once

#include "vmm/base/error.h"

/* Gives up identity, capabilities and the file system as the monitor does, and sets resource
 * limits. The process must have one thread. */
int confine_process(struct error *error);

/* Puts every thread under a seccomp allowlist: no file, no program, no process or thread, and no
 * new socket but IPv4 and IPv6 ones that cannot listen, and pairs. */
int confine_calls(struct error *error);
