#include "guest/init/loopback.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "guest/protocol/frames.h"
#include "vmm/base/cleanup.h"

/* A unique local address. Its prefix spells the start of the host name. */
#define OWN_IPV6_ADDRESS "fd6d:6179:666c::1"

bool address_parse(const char *host, uint16_t port, union address *address)
{
    *address = (union address){.v4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
    if (inet_pton(AF_INET, host, &address->v4.sin_addr) == 1)
        return true;
    address->v6 = (struct sockaddr_in6){
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = LOOPBACK_INDEX};
    return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
}

socklen_t address_size(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

int loopback_add(const union address *address)
{
    bool is_v4 = address->any.sa_family == AF_INET;
    size_t size = is_v4 ? sizeof address->v4.sin_addr : sizeof address->v6.sin6_addr;
    struct {
        struct nlmsghdr header;
        struct ifaddrmsg message;
        struct rtattr attribute;
        uint8_t address[16];
    } request = {
        .header = {.nlmsg_len = (uint32_t)(sizeof request - sizeof request.address + size),
                   .nlmsg_type = RTM_NEWADDR,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE},
        .message = {.ifa_family = (uint8_t)address->any.sa_family,
                    .ifa_prefixlen = (uint8_t)(8 * size),
                    .ifa_flags = IFA_F_NODAD,
                    .ifa_index = LOOPBACK_INDEX},
        .attribute = {.rta_len = (uint16_t)RTA_LENGTH(size), .rta_type = IFA_LOCAL},
    };
    memcpy(request.address, is_v4 ? (void *)&address->v4.sin_addr : (void *)&address->v6.sin6_addr,
           size);
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } reply = {0};
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || send(fd, &request, request.header.nlmsg_len, 0) < 0 ||
        recv(fd, &reply, sizeof reply, 0) < 0)
        return -errno;
    return reply.outcome.error == -EEXIST ? 0 : reply.outcome.error;
}

void loopback_add_own_addresses(void)
{
    static const char *const hosts[] = {HOST_ADDRESS, OWN_IPV6_ADDRESS};
    for (size_t i = 0; i < ARRAY_LENGTH(hosts); i++) {
        union address address;
        address_parse(hosts[i], 0, &address);
        loopback_add(&address);
    }
}

/* On the loopback, a refusal has come by the time that connect returns. */
static int begin_connection(const union address *address)
{
    int fault = 0;
    socklen_t size = sizeof fault;
    AUTO_CLOSE int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, &address->any, address_size(address)) < 0 && errno != EINPROGRESS) ||
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &fault, &size) < 0 || fault != 0)
        return -1;
    return take_fd(&fd);
}

int loopback_connect(uint16_t port)
{
    static const char *const hosts[] = {"127.0.0.1", "::1", HOST_ADDRESS};
    int fd = -1;
    for (size_t i = 0; i < ARRAY_LENGTH(hosts) && fd < 0; i++) {
        union address address;
        address_parse(hosts[i], port, &address);
        fd = begin_connection(&address);
    }
    return fd;
}
