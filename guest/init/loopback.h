/* The addresses of the sandbox's one network interface. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#define LOOPBACK_INDEX 1

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* False if `host` is not an address. */
bool address_parse(const char *host, uint16_t port, union address *address);
socklen_t address_size(const union address *address);

/* It is fine if the loopback has the address already. */
int loopback_add(const union address *address);

/* Under AI_ADDRCONFIG, glibc resolves no name in a family whose only address is 127.0.0.1 or ::1.
 * This adds another of each, where the sandbox's kernel allows it. */
void loopback_add_own_addresses(void);

/* Begins a connection to whatever listens at `port`, on any address that a program would take for
 * its own. Returns a socket that never blocks, or -1 if all have refused. */
int loopback_connect(uint16_t port);
