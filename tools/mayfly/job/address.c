#include "mayfly/job/address.h"

#include <stdbool.h>
#include <string.h>

#define IPV4(...)                      \
    {                                  \
        [10] = 0xff, 0xff, __VA_ARGS__ \
    }
#define HOLDS_IPV4 "an IPv4 address inside an IPv6 one"

/* The first that matches decides. */
static const struct range {
    uint8_t start[16];
    unsigned bits;
    const char *kind;
} ranges[] = {
    {IPV4(0), 96 + 8, "an unspecified address"},
    {IPV4(10), 96 + 8, "a private address"},
    {IPV4(100, 64), 96 + 10, "a carrier-grade NAT address"},
    {IPV4(127), 96 + 8, "a loopback address"},
    {IPV4(168, 63, 129, 16), 96 + 32, "a cloud's address for its own services"},
    {IPV4(169, 254), 96 + 16, "a link-local address"},
    {IPV4(172, 16), 96 + 12, "a private address"},
    {IPV4(192, 0, 0), 96 + 24, "a reserved address"},
    {IPV4(192, 88, 99), 96 + 24, "a reserved address"},
    {IPV4(192, 168), 96 + 16, "a private address"},
    {IPV4(198, 18), 96 + 15, "a private address"},
    {IPV4(224), 96 + 4, "a multicast address"},
    {IPV4(240), 96 + 4, "a reserved address"},
    {IPV4(0), 96, NULL},

    {{0}, 128, "an unspecified address"},
    {{[15] = 1}, 128, "a loopback address"},
    {{0}, 64, HOLDS_IPV4},                      /* compatible and translated */
    {{0x00, 0x64, 0xff, 0x9b}, 32, HOLDS_IPV4}, /* NAT64 */
    {{0x20, 0x01, 0x00, 0x00}, 32, HOLDS_IPV4}, /* Teredo */
    {{0x20, 0x02}, 16, HOLDS_IPV4},             /* 6to4 */
    {{0x20, 0x01}, 23, "a reserved address"},
    {{0x20}, 3, NULL},
    {{0xfc}, 7, "a private address"},
    {{0xfe, 0x80}, 10, "a link-local address"},
    {{0xfe, 0xc0}, 10, "a private address"},
    {{0xff}, 8, "a multicast address"},
    {{0}, 0, "a reserved address"},
};

static bool holds(const struct range *range, const uint8_t *address)
{
    for (unsigned bit = 0; bit < range->bits; bit++)
        if ((range->start[bit / 8] ^ address[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

/* Under any prefix, the last 64 bits are 0:5efe or 200:5efe and then an IPv4 address. */
static bool is_isatap(const uint8_t *address)
{
    return (address[8] & ~0x03) == 0 && memcmp(address + 9, "\x00\x5e\xfe", 3) == 0;
}

const char *address_why_not_public(const struct in6_addr *address)
{
    if (is_isatap(address->s6_addr))
        return HOLDS_IPV4;
    const struct range *range = ranges;
    while (!holds(range, address->s6_addr))
        range++;
    return range->kind;
}

struct in6_addr address_from_ipv4(const void *four_bytes)
{
    struct in6_addr address = {.s6_addr = IPV4(0)};
    memcpy(address.s6_addr + 12, four_bytes, 4);
    return address;
}
