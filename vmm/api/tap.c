#include "vmm/api/tap.h"

#include <fcntl.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <linux/if_tun.h>

#include "vmm/base/cleanup.h"

int tap_open(const char *name, struct error *error)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    if (!name[0] || strlen(name) >= sizeof request.ifr_name)
        return fail(error, EINVAL, "a tap's name has 1 to %d bytes", IFNAMSIZ - 1);
    memcpy(request.ifr_name, name, strlen(name));
    AUTO_CLOSE int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail_errno(error, "cannot open /dev/net/tun");
    /* A tap that lasts keeps the offloads of whoever had it before. */
    if (ioctl(fd, TUNSETIFF, &request) < 0 || ioctl(fd, TUNSETOFFLOAD, 0ul) < 0)
        return fail_errno(error, "cannot open the tap %s", name);
    return take_fd(&fd);
}

int tap_check(int fd, struct error *error)
{
    struct ifreq tap = {0};
    int type = SOCK_STREAM;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    if (type == SOCK_STREAM &&
        (ioctl(fd, TUNGETIFF, &tap) < 0 || (tap.ifr_flags & (IFF_TAP | IFF_VNET_HDR)) != IFF_TAP))
        return fail(
            error, EINVAL,
            "--tap takes a tap with IFF_NO_PI and without IFF_VNET_HDR, or a datagram socket");
    if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) < 0)
        return fail_errno(error, "cannot use the descriptor of --tap");
    return 0;
}
