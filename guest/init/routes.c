#include "guest/init/routes.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "guest/init/loopback.h"
#include "guest/init/name_files.h"
#include "vmm/base/cleanup.h"

#define FIRST_NAME_ADDRESS 0x7f4d0101 /* 127.77.1.1 */

/* In a restored sandbox, the network that was saved with it takes a moment to notice its end. */
#define TAKE_OVER_TRIES 1000
#define TAKE_OVER_PAUSE_US 10000

static union address ipv4_address(uint32_t number, uint16_t port)
{
    return (union address){
        .v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(number)}};
}

static bool is_loopback(const union address *address)
{
    return address->any.sa_family == AF_INET ? ntohl(address->v4.sin_addr.s_addr) >> 24 == 127
                                             : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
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

static int open_proxy_port(struct routes *routes)
{
    union address address;
    address_parse(GUEST_PROXY_ADDRESS, GUEST_PROXY_PORT, &address);
    int fd;
    for (int tries = 1; (fd = listen_at(&address)) == -EADDRINUSE && tries < TAKE_OVER_TRIES;
         tries++)
        usleep(TAKE_OVER_PAUSE_US);
    TRY(fd);
    routes->items[routes->count++].listener = fd;
    return 0;
}

static struct frame_route route_at(const struct frame *request, size_t index)
{
    struct frame_route route;
    memcpy(&route, request->payload + index * sizeof route, sizeof route);
    route.host[sizeof route.host - 1] = '\0';
    return route;
}

/* A name has one address, however many of its ports are allowed. */
static union address place_name(const struct frame *request, size_t index, FILE *hosts)
{
    struct frame_route route = route_at(request, index);
    if (strcmp(route.host, "localhost") == 0)
        return ipv4_address(INADDR_LOOPBACK, route.port);
    size_t first = 0;
    while (strcmp(route_at(request, first).host, route.host) != 0)
        first++;
    union address address = ipv4_address(FIRST_NAME_ADDRESS + (uint32_t)first, route.port);
    if (first == index)
        fprintf(hosts, "%s\t%s" NAME_FILES_MARK, inet_ntoa(address.v4.sin_addr), route.host);
    return address;
}

static int open_route(struct routes *routes, const struct frame *request, size_t index, FILE *hosts,
                      struct error *error)
{
    struct frame_route asked = route_at(request, index);
    struct guest_route *route = &routes->items[routes->count];
    snprintf(route->destination, sizeof route->destination,
             strchr(asked.host, ':') ? "[%s]:%u" : "%s:%u", asked.host, asked.port);
    union address address;
    if (!address_parse(asked.host, asked.port, &address))
        address = place_name(request, index, hosts);
    int status = is_loopback(&address) ? 0 : loopback_add(&address);
    if (status == 0)
        status = route->listener = listen_at(&address);
    /* localhost beside 127.0.0.1, or a server in a restored sandbox. The HTTP proxy still serves.
     */
    if (status == -EADDRINUSE)
        return 0;
    if (status < 0)
        return fail(error, -status, "cannot stand in for %s in the sandbox: %s", route->destination,
                    strerror(-status));
    routes->count++;
    return 0;
}

int routes_open(struct routes *routes, const struct frame *request, struct error *error)
{
    size_t count = request->size / sizeof(struct frame_route);
    if (count > TUNNEL_MAX_ROUTES)
        return -EPROTO;
    if (!(routes->items = calloc(count + 1, sizeof *routes->items)))
        return -ENOMEM;
    /* This comes first: whoever has the port also has the marked lines of /etc/hosts. */
    int status = open_proxy_port(routes);
    if (status < 0)
        return fail(error, -status, "cannot listen on the sandbox's port %d: %s", GUEST_PROXY_PORT,
                    strerror(-status));

    AUTO_FREE char *lines = NULL;
    size_t size = 0;
    FILE *hosts = open_memstream(&lines, &size);
    if (!hosts)
        return -ENOMEM;
    for (size_t i = 0; i < count && status == 0; i++)
        status = open_route(routes, request, i, hosts, error);
    if (fclose(hosts) != 0)
        return -ENOMEM;
    if (status < 0 || size == 0)
        return status;
    routes->has_names = true;
    status = name_files_set_marked(lines);
    return status < 0 ? fail(error, -status, "cannot add names to the sandbox's /etc/hosts: %s",
                             strerror(-status))
                      : 0;
}

void routes_close(struct routes *routes)
{
    if (routes->has_names)
        name_files_set_marked("");
    while (routes->count > 0)
        close(routes->items[--routes->count].listener);
    free(TAKE(routes->items));
}
