/* The ways into a sandbox: network_publish and network_connect. */
#include <string.h>
#include <sys/socket.h>

#include "mayfly/network/owner.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

static int hand_over(const struct network *network, struct published_port port, int fd,
                     struct result *result)
{
    int status = send_with_fds(network->ports, &port, sizeof port, &fd, 1);
    if (status == -EAGAIN)
        fail(&result->message, EAGAIN, "the sandbox has too many connections open: try again");
    else if (status < 0)
        fail(&result->message, -status, "the sandbox's network has been cut off");
    return result_blame(result, VERDICT_ERROR, status);
}

/* Fills in a port of 0. */
static int listen_on_loopback(int fd, uint16_t *port)
{
    const int on = 1;
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, &address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address, &(socklen_t){sizeof address}) < 0)
        return -errno;
    *port = ntohs(address.sin_port);
    return 0;
}

bool network_port_is_free(uint16_t port)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return listen_on_loopback(fd, &port) == 0;
}

int network_publish(struct network *network, struct published_port port, struct result *result)
{
    struct published_ports *published = &network->published;
    if (published->count == MAX_PUBLISHED_PORTS)
        return result_fail(result, VERDICT_INVALID, "at most %d ports can be published",
                           MAX_PUBLISHED_PORTS);
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listen_on_loopback(fd, &port.host) < 0)
        return result_fail(
            result, fd < 0 ? VERDICT_ERROR : VERDICT_INVALID,
            "cannot publish on 127.0.0.1:%u: %s; give another HOSTPORT, or 0 for any", port.host,
            strerror(errno));
    TRY(hand_over(network, port, fd, result));
    published->items[published->count++] = port;
    return 0;
}

int network_connect(struct network *network, uint16_t port, struct result *result)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return result_blame(result, VERDICT_ERROR,
                            fail_errno(&result->message, "cannot connect to the sandbox's port"));
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    TRY(hand_over(network, (struct published_port){.guest = port}, theirs, result));
    return take_fd(&ours);
}

const struct published_ports *network_published(const struct network *network)
{
    return &network->published;
}

int64_t network_port_used_ns(const struct network *network)
{
    int64_t used_ns = network->config->port_used_ns;
    return MIN(used_ns, monotonic_ns());
}
