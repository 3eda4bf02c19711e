/* Has the sandbox's kernel hand connections for other addresses to the agent's listener, which then
 * finds their destination as its own address. The agent so holds none of those ports, and a job can
 * listen on them. It takes nftables' tproxy, which gVisor lacks and a container's host may. */
#pragma once

#include "guest/init/loopback.h"

struct diversion {
    /* Where the agent listens, on sockets that are transparent. The second has no family if there
     * is no such socket, and then IPv6 is left alone. */
    union address ipv4;
    union address ipv6;

    /* What is diverted, beside the stand-in addresses. */
    const union address *exact; /* on the loopback, a job's own server comes first */
    size_t exact_count;
    bool has_any; /* all that takes the routes of loopback_route_everything */
};

/* Returns a descriptor. The diversion lasts until that is closed, and no job can remove it. */
int divert_open(const struct diversion *diversion);
