#include "mayfly/network/proxy/own_address.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>

int own_address_open(void)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_ROUTE);
    return fd < 0 ? -errno : fd;
}

bool own_address_is(int socket, const struct in6_addr *address)
{
    size_t size = IN6_IS_ADDR_V4MAPPED(address) ? 4 : 16;
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        uint8_t address[16];
    } request = {
        .header = {.nlmsg_len = (uint32_t)(sizeof request - sizeof request.address + size),
                   .nlmsg_type = RTM_GETROUTE,
                   .nlmsg_flags = NLM_F_REQUEST},
        .route = {.rtm_family = size == 4 ? AF_INET : AF_INET6, .rtm_dst_len = (uint8_t)(8 * size)},
        .attribute = {.rta_len = (uint16_t)RTA_LENGTH(size), .rta_type = RTA_DST},
    };
    memcpy(request.address, address->s6_addr + 16 - size, size);
    struct {
        struct nlmsghdr header;
        union {
            struct rtmsg route;
            struct nlmsgerr failure;
        };
    } reply = {0};
    if (send(socket, &request, request.header.nlmsg_len, 0) < 0 ||
        recv(socket, &reply, sizeof reply, 0) < 0)
        return true;
    /* With no route it is nobody's, and connecting gives the better reason. */
    if (reply.header.nlmsg_type == NLMSG_ERROR)
        return reply.failure.error != -ENETUNREACH && reply.failure.error != -EHOSTUNREACH;
    return reply.route.rtm_type != RTN_UNICAST;
}
