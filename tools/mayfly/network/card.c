#include "mayfly/network/card.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include <linux/pkt_cls.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_mirred.h>

#include "guest/protocol/netlink.h"
#include "mayfly/network/card_requests.h"
#include "vmm/api/tap.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define TAP_NAME "mayfly0"
#define INGRESS TC_H_MAKE(TC_H_INGRESS, 0)

/* The namespace's own ports are those with these bits set. A guest's end at 60999. */
#define OWN_PORTS 0xf000
#define DNS_PORT 53

static int take_interface(struct frame_card *interface, const struct ifaddrs *found,
                          struct error *error)
{
    const struct sockaddr_ll *link = (const struct sockaddr_ll *)found->ifa_addr;
    if (strcmp(found->ifa_name, TAP_NAME) == 0)
        return fail(error, EBUSY,
                    "another container has this network namespace, and two VMs cannot share one");
    if (interface->index)
        return fail(error, ENOTSUP,
                    "the container has the interfaces %s and %s, and its VM can have one: connect "
                    "it to one network",
                    interface->name, found->ifa_name);
    if (!link || link->sll_hatype != ARPHRD_ETHER)
        return fail(error, ENOTSUP, "the container's interface %s is not Ethernet",
                    found->ifa_name);
    interface->index = (uint32_t)link->sll_ifindex;
    snprintf(interface->name, sizeof interface->name, "%s", found->ifa_name);
    memcpy(interface->address, link->sll_addr, sizeof interface->address);
    return 0;
}

int card_find(struct card *card, struct error *error)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return fail_errno(error, "cannot list the container's network interfaces");
    int status = 0;
    card->interface = (struct frame_card){0};
    for (const struct ifaddrs *each = all; each && status == 0; each = each->ifa_next)
        if ((!each->ifa_addr || each->ifa_addr->sa_family == AF_PACKET) &&
            (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
            status = take_interface(&card->interface, each, error);
    freeifaddrs(all);
    return status;
}

static void begin_ingress(struct netlink *request, uint16_t type, unsigned index)
{
    const struct tcmsg queue = {
        .tcm_ifindex = (int)index, .tcm_handle = INGRESS, .tcm_parent = TC_H_INGRESS};
    netlink_begin(request, type, type == RTM_NEWQDISC ? NLM_F_CREATE | NLM_F_EXCL : 0, &queue,
                  sizeof queue);
    netlink_put_text(request, TCA_KIND, "ingress");
}

/* The filters go with it. */
static void remove_ingress(int socket, unsigned index)
{
    struct netlink request = {0};
    begin_ingress(&request, RTM_DELQDISC, index);
    netlink_send(&request, socket);
}

struct frame_filter {
    uint16_t priority; /* the lowest comes first */
    uint16_t protocol;
    struct tc_u32_key key;   /* all zeros matches every frame */
    struct tc_mirred action; /* with no `ifindex`, the namespace keeps the frame */
};

static void add_filter(struct netlink *request, unsigned index, const struct frame_filter *filter)
{
    const struct tcmsg head = {
        .tcm_ifindex = (int)index,
        .tcm_parent = INGRESS,
        .tcm_info = (uint32_t)filter->priority << 16 | htons(filter->protocol),
    };
    const struct tc_u32_sel selector = {.flags = TC_U32_TERMINAL, .nkeys = 1};
    char match[sizeof selector + sizeof filter->key];
    memcpy(mempcpy(match, &selector, sizeof selector), &filter->key, sizeof filter->key);
    netlink_begin(request, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_EXCL, &head, sizeof head);
    netlink_put_text(request, TCA_KIND, "u32");
    size_t options = netlink_open_nest(request, TCA_OPTIONS);
    netlink_put(request, TCA_U32_SEL, match, sizeof match);
    if (filter->action.ifindex) {
        size_t actions = netlink_open_nest(request, TCA_U32_ACT);
        size_t first = netlink_open_nest(request, 1);
        netlink_put_text(request, TCA_ACT_KIND, "mirred");
        size_t settings = netlink_open_nest(request, TCA_ACT_OPTIONS);
        netlink_put(request, TCA_MIRRED_PARMS, &filter->action, sizeof filter->action);
        netlink_close_nest(request, settings);
        netlink_close_nest(request, first);
        netlink_close_nest(request, actions);
    }
    netlink_close_nest(request, options);
}

static void redirect(struct netlink *request, unsigned from, unsigned to)
{
    begin_ingress(request, RTM_NEWQDISC, from);
    add_filter(
        request, from,
        &(struct frame_filter){
            .priority = 3,
            .protocol = ETH_P_ALL,
            .action = {.action = TC_ACT_STOLEN, .eaction = TCA_EGRESS_REDIR, .ifindex = to}});
}

/* The namespace keeps the answers to its own queries, and hears ARP as the guest does. */
static int spare_lookups(struct netlink *request, unsigned from, unsigned tap)
{
    add_filter(request, from,
               &(struct frame_filter){
                   .priority = 1,
                   .protocol = ETH_P_ARP,
                   .action = {.action = TC_ACT_OK, .eaction = TCA_EGRESS_MIRROR, .ifindex = tap}});
    add_filter(request, from,
               &(struct frame_filter){.priority = 2,
                                      .protocol = ETH_P_IP,
                                      .key = {.mask = htonl(0xffff0000 | OWN_PORTS),
                                              .val = htonl(DNS_PORT << 16 | OWN_PORTS),
                                              .off = 20}});
    return write_small_file(AT_FDCWD, "/proc/sys/net/ipv4/ip_local_port_range", "%u %u", OWN_PORTS,
                            UINT16_MAX);
}

static int join(struct card *card, bool spares_lookups)
{
    AUTO_CLOSE int socket = netlink_open();
    TRY(socket);
    struct frame_card *interface = &card->interface;
    struct ifreq size = {0};
    memcpy(size.ifr_name, interface->name, sizeof size.ifr_name);
    if (ioctl(socket, SIOCGIFMTU, &size) < 0)
        return -errno;
    interface->mtu = (uint32_t)MIN(size.ifr_mtu, ETH_DATA_LEN);
    TRY(card_requests_read(&card->requests, socket, interface->index));

    /* Or the tap would announce itself to the guest. A host with no IPv6 lacks the file. */
    write_small_file(AT_FDCWD, "/proc/sys/net/ipv6/conf/" TAP_NAME "/disable_ipv6", "1");
    /* A container that was killed leaves its filters, and an engine may use the namespace again. */
    remove_ingress(socket, interface->index);
    unsigned tap = if_nametoindex(TAP_NAME);
    struct netlink request = {0};
    redirect(&request, tap, interface->index);
    redirect(&request, interface->index, tap);
    int status = spares_lookups ? spare_lookups(&request, interface->index, tap) : 0;
    netlink_begin_link(&request, tap, IFF_UP);
    return netlink_send(&request, socket) ?: status;
}

int card_join(struct card *card, bool spares_lookups, struct error *error)
{
    TRY(card->tap = tap_open(TAP_NAME, error));
    errno = -join(card, spares_lookups);
    if (errno)
        return fail_errno(error,
                          "cannot join the VM to %s, which needs the kernel modules sch_ingress, "
                          "cls_u32 and act_mirred",
                          card->interface.name);
    return 0;
}

void card_close(struct card *card)
{
    if (card->tap >= 0) {
        AUTO_CLOSE int socket = netlink_open();
        remove_ingress(socket, card->interface.index);
    }
    close_fd(&card->tap);
    bytes_free(&card->requests);
}
