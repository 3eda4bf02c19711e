#include "mayfly/job/destination.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/job/address.h"
#include "vmm/base/cleanup.h"

#define DIGITS "0123456789"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz" DIGITS "-_"
#define MAX_LABEL_LENGTH 63

static bool read_port(const char *text, size_t length, uint16_t *port)
{
    if (length == 0 || length > 5 || strspn(text, DIGITS) != length)
        return false;
    unsigned long number = strtoul(text, NULL, 10);
    *port = (uint16_t)number;
    return number >= 1 && number <= UINT16_MAX;
}

static bool is_made_of_labels(const char *name)
{
    for (;; name++) {
        size_t length = strspn(name, LABEL_CHARACTERS);
        if (length == 0 || length > MAX_LABEL_LENGTH)
            return false;
        name += length;
        if (*name != '.')
            return *name == '\0';
    }
}

/* Resolvers take such a name for an address, so it must never pass for a name. */
static bool ends_in_number(const char *name)
{
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    if (strncmp(last, "0x", 2) == 0)
        return !last[2 + strspn(last + 2, DIGITS "abcdef")];
    return !last[strspn(last, DIGITS)];
}

void destination_from_address(struct destination *destination, const struct in6_addr *address,
                              uint16_t port)
{
    *destination =
        (struct destination){.kind = DESTINATION_ADDRESS, .address = *address, .port = port};
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(address);
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, address->s6_addr + (is_ipv4 ? 12 : 0),
              destination->host, sizeof destination->host);
}

/* These return what is wrong, or NULL. */
static const char *read_ipv6(struct destination *destination, char *host, size_t length)
{
    struct in6_addr address;
    bool is_closed = host[length - 1] == ']';
    host[length - 1] = '\0';
    if (!is_closed || inet_pton(AF_INET6, host + 1, &address) != 1)
        return "what is in brackets must be an IPv6 address";
    destination_from_address(destination, &address, destination->port);
    return NULL;
}

static const char *read_ipv4(struct destination *destination, const char *host)
{
    struct in_addr ipv4;
    if (destination->kind == DESTINATION_DOMAIN || !inet_aton(host, &ipv4))
        return "it is neither a name nor an IPv4 address";
    struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(address.s6_addr + 12, &ipv4, sizeof ipv4);
    destination_from_address(destination, &address, destination->port);
    return NULL;
}

static const char *read_host(struct destination *destination, const char *text, size_t length)
{
    char buffer[MAX_HOST_NAME_LENGTH + sizeof "*.."] = "", *host = buffer;
    if (length == 0 || length >= sizeof buffer)
        return "the host is missing or too long";
    for (size_t i = 0; i < length; i++)
        host[i] = text[i] >= 'A' && text[i] <= 'Z' ? (char)(text[i] - 'A' + 'a') : text[i];
    if (host[0] == '[')
        return read_ipv6(destination, host, length);
    if (strchr(host, ':'))
        return "an IPv6 address goes in brackets, as in [2001:db8::1]:443";
    if (strcmp(host, "*") == 0) {
        destination->kind = DESTINATION_ANY;
        return NULL;
    }
    if (host[length - 1] == '.')
        host[length - 1] = '\0';
    if (strncmp(host, "*.", 2) == 0) {
        destination->kind = DESTINATION_DOMAIN;
        host += 2;
    }
    if (strchr(host, '*'))
        return "a * stands alone or before a domain, as in *.example.com:443";
    if (strlen(host) > MAX_HOST_NAME_LENGTH || !is_made_of_labels(host))
        return "a name is made of ASCII letters, digits, '-' and '_', with dots between";
    if (ends_in_number(host))
        return read_ipv4(destination, host);
    memcpy(destination->host, host, strlen(host) + 1);
    return NULL;
}

int destination_parse(struct destination *destination, const char *text, struct error *error)
{
    *destination = (struct destination){.kind = DESTINATION_NAME};
    const char *colon = strrchr(text, ':'), *mistake;
    if (strcmp(text, "*:*") == 0) {
        destination->kind = DESTINATION_ANY;
        return 0;
    }
    if (strchr(text, '/'))
        mistake = "give no scheme, path or range, as in example.com:443";
    else if (!colon || !read_port(colon + 1, strlen(colon + 1), &destination->port))
        mistake = "it must end with a port from 1 to 65535, as in example.com:443";
    else
        mistake = read_host(destination, text, (size_t)(colon - text));
    if (mistake)
        return fail(error, EINVAL, "'%s' is not HOST:PORT: %s", escaped(text).text, mistake);
    return 0;
}

struct destination_text destination_format(const struct destination *destination)
{
    struct destination_text spelled;
    bool is_ipv6 = strchr(destination->host, ':');
    const char *before = destination->kind == DESTINATION_DOMAIN ? "*." : is_ipv6 ? "[" : "";
    if (destination->port == 0)
        return (struct destination_text){"*:*"};
    snprintf(spelled.text, sizeof spelled.text, "%s%s%s:%u", before,
             destination->kind == DESTINATION_ANY ? "*" : destination->host, is_ipv6 ? "]" : "",
             destination->port);
    return spelled;
}

static bool is_under(const char *name, const char *domain)
{
    size_t length = strlen(name), tail = strlen(domain);
    return length > tail && name[length - tail - 1] == '.' &&
           strcmp(name + length - tail, domain) == 0;
}

bool destination_covers(const struct destination *wide, const struct destination *narrow)
{
    if (wide->port != narrow->port && wide->port != 0)
        return false;
    if (wide->kind == DESTINATION_ANY)
        return narrow->kind != DESTINATION_ADDRESS || !address_why_not_public(&narrow->address);
    if (wide->kind == narrow->kind && strcmp(wide->host, narrow->host) == 0)
        return true;
    return wide->kind == DESTINATION_DOMAIN && narrow->kind != DESTINATION_ADDRESS &&
           is_under(narrow->host, wide->host);
}

static bool cover(const struct texts *list, const struct destination *narrow, bool counts_any)
{
    struct destination wide;
    struct error unused;
    for (size_t i = 0; i < list->count; i++)
        if (destination_parse(&wide, list->items[i], &unused) == 0 &&
            (counts_any || wide.kind != DESTINATION_ANY) && destination_covers(&wide, narrow))
            return true;
    return false;
}

bool destinations_cover(const struct texts *list, const struct destination *narrow)
{
    return cover(list, narrow, true);
}

bool destinations_name(const struct texts *list, const struct destination *narrow)
{
    return cover(list, narrow, false);
}

const char *destinations_first_any(const struct texts *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (strncmp(list->items[i], "*:", strlen("*:")) == 0)
            return list->items[i];
    return NULL;
}

const char *destinations_first_outside(const struct texts *list, const struct texts *asked)
{
    struct destination narrow;
    struct error unused;
    for (size_t i = 0; i < asked->count; i++)
        if (destination_parse(&narrow, asked->items[i], &unused) < 0 ||
            !destinations_cover(list, &narrow))
            return asked->items[i];
    return NULL;
}

int set_destination(void *field, const char *text, struct error *error)
{
    struct texts *list = field;
    struct destination destination;
    TRY(destination_parse(&destination, text, error));
    struct destination_text spelled = destination_format(&destination);
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], spelled.text) == 0)
            return 0;
    if (list->count == MAX_DESTINATIONS)
        return fail(error, E2BIG, "there are more than %d destinations: use *.DOMAIN:PORT",
                    MAX_DESTINATIONS);
    return set_appended(list, spelled.text, error);
}

int set_port(void *field, const char *text, struct error *error)
{
    if (read_port(text, strlen(text), field))
        return 0;
    return fail(error, EINVAL, "'%s' is not a port from 1 to 65535", escaped(text).text);
}

int set_published_port(void *field, const char *text, struct error *error)
{
    struct published_ports *ports = field;
    struct published_port port = {0};
    const char *pair = strncmp(text, "127.0.0.1:", 10) == 0 ? text + 10 : text;
    const char *colon = strchr(pair, ':');
    bool is_any = strncmp(pair, "0:", strlen("0:")) == 0;
    if (!colon || !(is_any || read_port(pair, (size_t)(colon - pair), &port.host)) ||
        !read_port(colon + 1, strlen(colon + 1), &port.guest))
        return fail(error, EINVAL,
                    "'%s' is not HOSTPORT:PORT, such as 8080:80 or 0:80; the host's side is always "
                    "127.0.0.1",
                    escaped(text).text);
    for (size_t i = 0; i < ports->count; i++)
        if (port.host && ports->items[i].host == port.host)
            return fail(error, EINVAL, "the host's port %u is given twice", port.host);
    if (ports->count == MAX_PUBLISHED_PORTS)
        return fail(error, E2BIG, "at most %d ports can be published", MAX_PUBLISHED_PORTS);
    ports->items[ports->count++] = port;
    return 0;
}
