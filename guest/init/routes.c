#include "guest/init/routes.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "guest/init/divert.h"
#include "vmm/base/cleanup.h"

/* In a restored sandbox, the network that was saved with it takes a moment to notice its end. */
#define TAKE_OVER_TRIES 1000
#define TAKE_OVER_PAUSE_US 10000

/* What `*:*` comes to where each port needs a listener. */
static const uint16_t usual_ports[] = {22, 80, 443};

static union address proxy_address(void)
{
    union address address;
    address_parse(GUEST_PROXY_ADDRESS, GUEST_PROXY_PORT, &address);
    return address;
}

static int listen_at(const union address *address)
{
    const int on = 1;
    AUTO_CLOSE int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, &address->any, address_size(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

static int add_lasting_listener(struct routes *routes, const union address *address)
{
    int fd = listen_at(address);
    TRY(fd);
    routes->listeners[routes->listener_count++] = fd;
    routes->lasting_count = routes->listener_count;
    return fd;
}

static int open_proxy_port(struct routes *routes)
{
    const union address address = proxy_address();
    int fd;
    for (int tries = 1;
         (fd = add_lasting_listener(routes, &address)) == -EADDRINUSE && tries < TAKE_OVER_TRIES;
         tries++)
        usleep(TAKE_OVER_PAUSE_US);
    return fd;
}

static bool is_any(const struct frame_route *route)
{
    return strcmp(route->host, "*") == 0;
}

/* False for a route that is reached through a stand-in address. */
static bool find_address(const struct frame_route *route, union address *address)
{
    bool is_localhost = strcmp(route->host, "localhost") == 0;
    return address_parse(is_localhost ? "127.0.0.1" : route->host, route->port, address);
}

static bool make_transparent(int fd, int level, int option)
{
    const int on = 1;
    return fd >= 0 && setsockopt(fd, level, option, &on, sizeof on) == 0;
}

static void divert(struct routes *routes, struct diversion diversion)
{
    routes->is_settled = true;
    diversion.ipv4 = proxy_address();
    if (!make_transparent(routes->listeners[0], SOL_IP, IP_TRANSPARENT))
        return;
    bool needs_ipv6 = diversion.has_any;
    for (size_t i = 0; i < diversion.exact_count; i++)
        needs_ipv6 |= diversion.exact[i].any.sa_family == AF_INET6;
    union address ipv6;
    address_parse("::1", GUEST_PROXY_PORT, &ipv6);
    if (needs_ipv6 &&
        make_transparent(add_lasting_listener(routes, &ipv6), SOL_IPV6, IPV6_TRANSPARENT))
        diversion.ipv6 = ipv6;
    routes->diversion = divert_open(&diversion);
    routes->has_default_routes = routes->diversion >= 0 && diversion.has_any;
    if (routes->has_default_routes)
        loopback_route_everything(true);
}

static int open_address(struct routes *routes, const union address *address)
{
    if (!address_is_loopback(address))
        TRY(loopback_add(address));
    int status = routes->diversion < 0 ? add_lasting_listener(routes, address) : 0;
    /* localhost beside 127.0.0.1, or a server in a restored sandbox. */
    return status == -EADDRINUSE ? 0 : status;
}

/* With only names, diverting waits for the first lookup, so a job that makes none pays less. */
static int open_addresses(struct routes *routes, struct error *error)
{
    union address exact[TUNNEL_MAX_ROUTES];
    struct diversion diversion = {.exact = exact};
    for (size_t i = 0; i < routes->allowed_count; i++) {
        diversion.has_any |= is_any(&routes->allowed[i]);
        diversion.exact_count += find_address(&routes->allowed[i], &exact[diversion.exact_count]);
    }
    if (diversion.has_any || diversion.exact_count > 0 || stand_ins_are_in_use(&routes->stand_ins))
        divert(routes, diversion);
    for (size_t i = 0; i < diversion.exact_count; i++) {
        int status = open_address(routes, &exact[i]);
        if (status < 0)
            return fail(error, -status, "cannot stand in for %s in the sandbox: %s",
                        address_format(&exact[i]).text, strerror(-status));
    }
    return 0;
}

int routes_open(struct routes *routes, const struct frame *request, struct error *error)
{
    size_t count = request->size / sizeof *routes->allowed;
    if (count > TUNNEL_MAX_ROUTES)
        return -EPROTO;
    if (!(routes->allowed = calloc(count + 1, sizeof *routes->allowed)))
        return -ENOMEM;
    memcpy(routes->allowed, request->payload, count * sizeof *routes->allowed);
    for (routes->allowed_count = count; count > 0; count--)
        routes->allowed[count - 1].host[sizeof routes->allowed->host - 1] = '\0';
    /* This comes first: whoever has the port also has the diversion and the stand-ins. */
    int status = open_proxy_port(routes);
    if (status < 0)
        return fail(error, -status, "cannot listen on the sandbox's port %d: %s", GUEST_PROXY_PORT,
                    strerror(-status));
    return open_addresses(routes, error);
}

static bool covers_name(const struct frame_route *route, const char *name)
{
    if (route->host[0] != '*')
        return strcmp(route->host, name) == 0;
    const char *ending = route->host + 1;
    size_t length = strlen(name);
    return length > strlen(ending) && strcmp(name + length - strlen(ending), ending) == 0;
}

/* It does nothing if there is such a listener already. */
static void add_named_listener(struct routes *routes, uint32_t stand_in, uint16_t port)
{
    const union address address = address_from_number(stand_in, port);
    int fd = listen_at(&address);
    if (fd < 0)
        return;
    size_t place =
        routes->lasting_count + routes->named_count++ % (MAX_LISTENERS - routes->lasting_count);
    if (place < routes->listener_count)
        close(routes->listeners[place]);
    else
        routes->listener_count++;
    routes->listeners[place] = fd;
}

uint32_t routes_place_name(struct routes *routes, const char *name)
{
    uint32_t stand_in = 0;
    for (size_t i = 0; i < routes->allowed_count; i++) {
        const struct frame_route *route = &routes->allowed[i];
        if (strlen(name) >= sizeof route->host || !covers_name(route, name))
            continue;
        if (!routes->is_settled)
            divert(routes, (struct diversion){0});
        stand_in = stand_ins_assign(&routes->stand_ins, name);
        if (!stand_in || routes->diversion >= 0)
            break;
        for (size_t j = 0; j < (route->port ? 1 : ARRAY_LENGTH(usual_ports)); j++)
            add_named_listener(routes, stand_in, route->port ?: usual_ports[j]);
    }
    return stand_in;
}

/* What the user wrote, where that is `localhost`. */
static const char *find_name(struct routes *routes, uint32_t address, uint16_t port)
{
    for (size_t i = 0; address == INADDR_LOOPBACK && i < routes->allowed_count; i++) {
        const struct frame_route *route = &routes->allowed[i];
        if (route->port == port &&
            (strcmp(route->host, "localhost") == 0 || strcmp(route->host, "127.0.0.1") == 0))
            return route->host;
    }
    return stand_ins_find(&routes->stand_ins, address);
}

bool routes_find_destination(struct routes *routes, int fd, char text[TUNNEL_MAX_DESTINATION])
{
    union address address = {0};
    if (getsockname(fd, &address.any, &(socklen_t){sizeof address}) < 0)
        return false;
    uint16_t port = ntohs(address.v4.sin_port);
    uint32_t number = address.any.sa_family == AF_INET ? ntohl(address.v4.sin_addr.s_addr) : 0;
    text[0] = '\0';
    if (number == ntohl(proxy_address().v4.sin_addr.s_addr))
        return port == GUEST_PROXY_PORT;
    const char *name = find_name(routes, number, port);
    if (name)
        snprintf(text, TUNNEL_MAX_DESTINATION, "%s:%u", name, port);
    else
        snprintf(text, TUNNEL_MAX_DESTINATION, "%s", address_format(&address).text);
    return true;
}

void routes_close(struct routes *routes)
{
    if (routes->has_default_routes)
        loopback_route_everything(false);
    close_fd(&routes->diversion);
    while (routes->listener_count > 0)
        close(routes->listeners[--routes->listener_count]);
    free(TAKE(routes->allowed));
}
