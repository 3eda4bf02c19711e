#include "guest/init/card.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

#include "guest/init/loopback.h"
#include "guest/protocol/container.h"
#include "guest/protocol/netlink.h"
#include "vmm/base/cleanup.h"

#define CARD_INDEX 2 /* at boot, it comes right after the loopback */

/* It takes the index that the engine's interface has, so the host's requests fit as they are. */
static int move_card(int old_socket, const struct frame_card *card)
{
    struct netlink request = {0};
    netlink_begin_link(&request, CARD_INDEX, IFF_UP);
    netlink_put(&request, IFLA_NET_NS_PID, &(uint32_t){(uint32_t)getpid()}, sizeof(uint32_t));
    netlink_put(&request, IFLA_NEW_IFINDEX, &card->index, sizeof card->index);
    netlink_put_text(&request, IFLA_IFNAME, card->name);
    netlink_put(&request, IFLA_ADDRESS, card->address, sizeof card->address);
    netlink_put(&request, IFLA_MTU, &card->mtu, sizeof card->mtu);
    return netlink_send(&request, old_socket);
}

static int set_up(int old_socket, const struct frame *frame)
{
    AUTO_CLOSE int socket = netlink_open();
    struct netlink request = {0};
    netlink_begin_link(&request, LOOPBACK_INDEX, IFF_UP);
    TRY(netlink_send(&request, socket));
    if (!frame)
        return 0;
    struct frame_card card;
    frame_read(frame, &card, sizeof card);
    TRY(move_card(old_socket, &card));
    if (frame->size <= sizeof card)
        return 0;
    return netlink_send_bytes(socket, frame->payload + sizeof card, frame->size - sizeof card);
}

int card_enter_namespace(const struct frame *card, struct error *error)
{
    AUTO_CLOSE int old_socket = card ? netlink_open() : -1;
    errno = unshare(CLONE_NEWNET) < 0 ? errno : -set_up(old_socket, card);
    return errno ? fail_errno(error, "cannot set up the container's network") : 0;
}
