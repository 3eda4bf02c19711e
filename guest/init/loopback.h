/* The addresses of the sandbox's one network interface. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#define LOOPBACK_INDEX 1

/* Where a connection comes from if it takes the IPv4 route of loopback_route_everything. */
#define OUTBOUND_ADDRESS "127.78.0.1"

/* Both families have their port in the same place. */
union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* False if `host` is not an address. */
bool address_parse(const char *host, uint16_t port, union address *address);
union address address_from_number(uint32_t ipv4, uint16_t port);
socklen_t address_size(const union address *address);
bool address_is_loopback(const union address *address);

/* The address without its port, in the network's byte order. */
const void *address_bytes(const union address *address);
size_t address_length(const union address *address);

/* As A.B.C.D:PORT or [IPV6]:PORT. */
struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

struct address_text address_format(const union address *address);

/* It is fine if the loopback has the address already. */
int loopback_add(const union address *address);

/* Adds or removes routes of last resort, which lead every public address to the loopback. */
void loopback_route_everything(bool on);

/* Under AI_ADDRCONFIG, glibc resolves no name in a family whose only address is 127.0.0.1 or ::1.
 * This adds another of each, where the sandbox's kernel allows it. */
void loopback_add_own_addresses(void);

/* Begins a connection to whatever listens at `port`, on any address that a program would take for
 * its own. Returns a socket that never blocks, or -1 if all have refused. */
int loopback_connect(uint16_t port);
