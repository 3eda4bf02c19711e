#include "mayfly/network/card_requests.h"

#include <linux/rtnetlink.h>
#include <stdint.h>
#include <sys/socket.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

/* In the order in which they can be made: a gateway must first be reachable. */
enum request_kind {
    KIND_ADDRESS,
    KIND_DIRECT_ROUTE,
    KIND_GATEWAY_ROUTE,
    KIND_COUNT,
};

static uint32_t *find_attribute(struct nlmsghdr *message, size_t head_size, unsigned type)
{
    int left = (int)NLMSG_PAYLOAD(message, head_size);
    struct rtattr *each = (struct rtattr *)((char *)NLMSG_DATA(message) + NLMSG_ALIGN(head_size));
    for (; RTA_OK(each, left); each = RTA_NEXT(each, left))
        if (each->rta_type == type)
            return RTA_DATA(each);
    return NULL;
}

/* These two also drop the state that a request may not have. */
static bool adapt_address(struct nlmsghdr *message, unsigned index)
{
    struct ifaddrmsg *address = NLMSG_DATA(message);
    uint32_t *flags = find_attribute(message, sizeof *address, IFA_FLAGS);
    bool is_v6 = address->ifa_family == AF_INET6;
    /* The namespace has the address too, and would object. */
    if (flags)
        *flags = (*flags & IFA_F_NOPREFIXROUTE) | (is_v6 ? IFA_F_NODAD : 0);
    return address->ifa_index == index && !(is_v6 && address->ifa_scope == RT_SCOPE_LINK);
}

static bool adapt_route(struct nlmsghdr *message, unsigned index, bool has_gateway)
{
    struct rtmsg *route = NLMSG_DATA(message);
    const uint32_t *interface = find_attribute(message, sizeof *route, RTA_OIF);
    route->rtm_flags &= RTNH_F_ONLINK;
    return interface && *interface == index && route->rtm_table == RT_TABLE_MAIN &&
           route->rtm_protocol != RTPROT_KERNEL &&
           has_gateway == (find_attribute(message, sizeof *route, RTA_GATEWAY) != NULL);
}

static int read_kind(struct bytes *requests, int socket, unsigned index, enum request_kind kind)
{
    const struct {
        struct nlmsghdr header;
        struct rtmsg any_family;
    } question = {.header = {.nlmsg_len = sizeof question,
                             .nlmsg_type = kind == KIND_ADDRESS ? RTM_GETADDR : RTM_GETROUTE,
                             .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP}};
    if (send(socket, &question, sizeof question, 0) < 0)
        return -errno;
    for (;;) {
        struct nlmsghdr answers[2048], *each = answers;
        ssize_t left = recv(socket, answers, sizeof answers, 0);
        if (left < 0)
            return -errno;
        for (; NLMSG_OK(each, left); each = NLMSG_NEXT(each, left)) {
            if (each->nlmsg_type == NLMSG_DONE || each->nlmsg_type == NLMSG_ERROR)
                return *(const int *)NLMSG_DATA(each);
            each->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE;
            if (kind == KIND_ADDRESS ? adapt_address(each, index)
                                     : adapt_route(each, index, kind == KIND_GATEWAY_ROUTE))
                TRY(bytes_append(requests, each, NLMSG_ALIGN(each->nlmsg_len)));
        }
    }
}

int card_requests_read(struct bytes *requests, int socket, unsigned index)
{
    for (enum request_kind kind = 0; kind < KIND_COUNT; kind++)
        TRY(read_kind(requests, socket, index, kind));
    return 0;
}
