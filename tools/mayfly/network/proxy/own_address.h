/* Asks the kernel whether an address is one of the host's own. They can change while a sandbox
 * lives, so each is asked about when it is to be used. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* Returns the socket to ask on. */
int own_address_open(void);

/* True, too, if the kernel does not say. IPv4 is given as ::ffff:A.B.C.D. */
bool own_address_is(int socket, const struct in6_addr *address);
