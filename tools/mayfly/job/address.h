/* Which addresses an allowed name may lead to. */
#pragma once

#include <netinet/in.h>

/* NULL for a public address. For any other, what it is, as in "a loopback address". IPv4 is given
 * as ::ffff:A.B.C.D. */
const char *address_why_not_public(const struct in6_addr *address);

struct in6_addr address_from_ipv4(const void *four_bytes);
