#include "guest/init/loopback.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <poll.h>
#include <stdio.h>

#include "guest/protocol/frames.h"
#include "guest/protocol/netlink.h"
#include "vmm/base/cleanup.h"

/* A unique local address. Its prefix spells the start of the host name. */
#define OWN_IPV6_ADDRESS "fd6d:6179:666c::1"

/* Behind any route that a job adds for itself. */
#define LAST_RESORT 0x7fffffff

#define REFUSAL_MS 200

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

union address address_from_number(uint32_t ipv4, uint16_t port)
{
    return (union address){
        .v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(ipv4)}};
}

bool address_is_loopback(const union address *address)
{
    return address->any.sa_family == AF_INET ? ntohl(address->v4.sin_addr.s_addr) >> 24 == 127
                                             : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

const void *address_bytes(const union address *address)
{
    return address->any.sa_family == AF_INET ? (const void *)&address->v4.sin_addr
                                             : (const void *)&address->v6.sin6_addr;
}

size_t address_length(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4.sin_addr
                                             : sizeof address->v6.sin6_addr;
}

struct address_text address_format(const union address *address)
{
    char host[INET6_ADDRSTRLEN] = "";
    struct address_text spelled;
    inet_ntop(address->any.sa_family, address_bytes(address), host, sizeof host);
    snprintf(spelled.text, sizeof spelled.text,
             address->any.sa_family == AF_INET ? "%s:%u" : "[%s]:%u", host,
             ntohs(address->v4.sin_port));
    return spelled;
}

static int send_to_router(struct netlink *request)
{
    AUTO_CLOSE int fd = netlink_open();
    return netlink_send(request, fd);
}

int loopback_add(const union address *address)
{
    const struct ifaddrmsg head = {.ifa_family = (uint8_t)address->any.sa_family,
                                   .ifa_prefixlen = (uint8_t)(8 * address_length(address)),
                                   .ifa_flags = IFA_F_NODAD,
                                   .ifa_index = LOOPBACK_INDEX};
    struct netlink request = {0};
    netlink_begin(&request, RTM_NEWADDR, NLM_F_CREATE, &head, sizeof head);
    netlink_put(&request, IFA_LOCAL, address_bytes(address), address_length(address));
    int status = send_to_router(&request);
    return status == -EEXIST ? 0 : status;
}

static void set_route(bool on, struct rtmsg head, uint16_t attribute, const char *host)
{
    union address address;
    address_parse(host, 0, &address);
    head.rtm_family = (uint8_t)address.any.sa_family;
    head.rtm_table = RT_TABLE_MAIN;
    head.rtm_protocol = RTPROT_STATIC;
    struct netlink request = {0};
    netlink_begin(&request, on ? RTM_NEWROUTE : RTM_DELROUTE, on ? NLM_F_CREATE : 0, &head,
                  sizeof head);
    netlink_put(&request, attribute, address_bytes(&address), address_length(&address));
    netlink_put(&request, RTA_OIF, &(uint32_t){LOOPBACK_INDEX}, sizeof(uint32_t));
    netlink_put(&request, RTA_PRIORITY, &(uint32_t){LAST_RESORT}, sizeof(uint32_t));
    send_to_router(&request);
}

void loopback_route_everything(bool on)
{
    set_route(on, (struct rtmsg){.rtm_type = RTN_UNICAST, .rtm_scope = RT_SCOPE_LINK}, RTA_PREFSRC,
              OUTBOUND_ADDRESS);
    /* IPv6 rejects what any other kind of route leads to the loopback. */
    set_route(on, (struct rtmsg){.rtm_type = RTN_LOCAL, .rtm_dst_len = 3}, RTA_DST, "2000::");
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

/* Under Linux, a refusal has come by the time that connect returns. gVisor takes a moment. */
static int begin_connection(const union address *address)
{
    int fault = 0;
    socklen_t size = sizeof fault;
    AUTO_CLOSE int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, &address->any, address_size(address)) < 0 && errno != EINPROGRESS) ||
        poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, REFUSAL_MS) < 0 ||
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
