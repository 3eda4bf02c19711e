#include "guest/init/name_server.h"

#include <stdio.h>
#include <string.h>

#include "guest/init/name_files.h"
#include "vmm/base/cleanup.h"

int name_server_open(struct name_server *server, struct error *error)
{
    const int on = 1;
    union address address;
    address_parse(GUEST_PROXY_ADDRESS, NS_DEFAULTPORT, &address);
    int fd = server->fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, &address.any, address_size(&address)) < 0) {
        /* A restored sandbox may have a name server of its own. The HTTP proxy still serves. */
        if (errno != EADDRINUSE)
            return fail_errno(error, "cannot listen on the sandbox's port %d", NS_DEFAULTPORT);
        close_fd(&server->fd);
        return 0;
    }
    int status = name_files_use_server(GUEST_PROXY_ADDRESS);
    /* So does it on a disk that a job has filled. */
    if (status < 0 && status != -ENOSPC)
        return fail(error, -status, "cannot set the sandbox's name server in /etc: %s",
                    strerror(-status));
    return 0;
}

/* Most resolvers ask twice for one lookup, for IPv4 and for IPv6. */
static int report(struct name_server *server, const struct dns_message *query, struct channel *host)
{
    char name[sizeof server->refused_name];
    snprintf(name, sizeof name, "%s", query->name);
    bool is_twin = query->type != server->refused_type && strcmp(name, server->refused_name) == 0;
    snprintf(server->refused_name, sizeof server->refused_name, "%s", is_twin ? "" : name);
    server->refused_type = query->type;
    return is_twin || !name[0] ? 0 : channel_queue_text(host, FRAME_NAME_REFUSED, name);
}

static uint32_t own_address(const char *name)
{
    union address address;
    address_parse(HOST_ADDRESS, 0, &address);
    return strcmp(name, "localhost") == 0 ? INADDR_LOOPBACK
           : strcmp(name, HOST_NAME) == 0 ? ntohl(address.v4.sin_addr.s_addr)
                                          : 0;
}

/* Returns false for a name that is not allowed. */
static bool answer(struct dns_message *message, struct routes *routes)
{
    uint32_t address = 0;
    if (message->type == ns_t_ptr) {
        const char *name = dns_asks_for_name(message, &address)
                               ? stand_ins_find(&routes->stand_ins, address)
                               : NULL;
        dns_make_reply(message, name ? ns_r_noerror : ns_r_nxdomain);
        if (name)
            dns_add_name(message, name);
        /* Programs ask this of every peer, and it names no destination. */
        return true;
    }
    address = own_address(message->name) ?: routes_place_name(routes, message->name);
    dns_make_reply(message, address ? ns_r_noerror : ns_r_nxdomain);
    if (address && message->type == ns_t_a)
        dns_add_address(message, address);
    return address != 0;
}

int name_server_serve(struct name_server *server, struct routes *routes, struct channel *host)
{
    struct dns_message message;
    union address client;
    socklen_t client_size = sizeof client;
    ssize_t size =
        recvfrom(server->fd, message.bytes, sizeof message.bytes, 0, &client.any, &client_size);
    message.size = (size_t)MAX(size, 0);
    if (!dns_read_query(&message))
        return 0;
    if (!answer(&message, routes))
        TRY(report(server, &message, host));
    sendto(server->fd, message.bytes, message.size, 0, &client.any, client_size);
    return 0;
}
