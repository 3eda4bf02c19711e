/* A place that a job may be allowed to reach: NAME:PORT, *.DOMAIN:PORT, IPV4:PORT, [IPV6]:PORT,
 * *:PORT or *:*. Parsing gives all spellings of one place the same value. Nothing here asks a
 * resolver. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "mayfly/common/setting.h"
#include "mayfly/common/texts.h"

#define MAX_DESTINATIONS 256
#define MAX_PUBLISHED_PORTS 16
#define MAX_HOST_NAME_LENGTH 253

enum destination_kind {
    DESTINATION_NAME,
    DESTINATION_DOMAIN, /* every name under `host`, at any depth, but not `host` itself */
    DESTINATION_ADDRESS,
    DESTINATION_ANY, /* every name and public address. `host` is empty, and a `port` of 0 is any */
};

struct destination {
    enum destination_kind kind;
    char host[MAX_HOST_NAME_LENGTH + 1]; /* in lower case, with no "*.", last dot or brackets */
    struct in6_addr address;             /* for DESTINATION_ADDRESS; IPv4 is ::ffff:A.B.C.D */
    uint16_t port;
};

static inline bool destination_is_exact(const struct destination *destination)
{
    return destination->kind == DESTINATION_NAME || destination->kind == DESTINATION_ADDRESS;
}

/* `text` may be hostile. */
int destination_parse(struct destination *destination, const char *text, struct error *error);

void destination_from_address(struct destination *destination, const struct in6_addr *address,
                              uint16_t port);

/* Returned by value, so that `destination_format(d).text` can be an argument of printf. */
struct destination_text {
    char text[MAX_HOST_NAME_LENGTH + sizeof "*.:65535"];
};

struct destination_text destination_format(const struct destination *destination);

/* Whether `wide` allows all that `narrow` does. A name never covers an address, nor the reverse. */
bool destination_covers(const struct destination *wide, const struct destination *narrow);

/* Whether one entry of `list` covers `narrow`. An entry that does not parse covers nothing. */
bool destinations_cover(const struct texts *list, const struct destination *narrow);

/* The same, leaving out the entries for any host. */
bool destinations_name(const struct texts *list, const struct destination *narrow);

/* The first entry that is for any host, or NULL. */
const char *destinations_first_any(const struct texts *list);

/* The first entry of `asked` that no entry of `list` covers, or NULL. */
const char *destinations_first_outside(const struct texts *list, const struct texts *asked);

/* Adds to a struct texts, once, as destination_format spells it. */
setter set_destination;

/* The entries of an allowlist, by position, that a ceiling let in only through `*:PORT` or `*:*`.
 * Like those, they never lead to the host's own addresses. */
struct public_only {
    bool entries[MAX_DESTINATIONS];
};

/* A port of the guest's, published on the host's loopback. */
struct published_port {
    uint16_t host; /* in a request, 0 is any that is free */
    uint16_t guest;
};

struct published_ports {
    struct published_port items[MAX_PUBLISHED_PORTS];
    size_t count;
};

/* Sets a uint16_t to a port from 1 to 65535. */
setter set_port;

/* Adds HOSTPORT:PORT to a struct published_ports. */
setter set_published_port;

/* For the whole life of a sandbox's network. In a job, 0 means that the user did not say. */
struct network_caps {
    uint64_t connections; /* asked for, refused ones too */
    uint64_t bytes;       /* both ways together */
};
