#include "guest/protocol/netlink.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

static void append(struct netlink *request, const void *data, size_t size)
{
    size_t end = request->size + NLMSG_ALIGN(size);
    if (request->status == 0 && end > request->capacity) {
        request->capacity = 2 * end + 1024;
        uint8_t *larger = realloc(request->bytes, request->capacity);
        request->status = larger ? 0 : -ENOMEM;
        request->bytes = larger ?: request->bytes;
    }
    if (request->status < 0 || size == 0)
        return;
    memset(mempcpy(request->bytes + request->size, data, size), 0, NLMSG_ALIGN(size) - size);
    request->size = end;
    ((struct nlmsghdr *)(request->bytes + request->message))->nlmsg_len =
        (uint32_t)(end - request->message);
}

void netlink_begin(struct netlink *request, uint16_t type, uint16_t flags, const void *head,
                   size_t size)
{
    const struct nlmsghdr header = {.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags};
    request->message = request->size;
    append(request, &header, sizeof header);
    append(request, head, size);
}

void netlink_begin_link(struct netlink *request, unsigned index, unsigned flags)
{
    const struct ifinfomsg link = {
        .ifi_index = (int)index, .ifi_flags = flags, .ifi_change = flags};
    netlink_begin(request, RTM_SETLINK, 0, &link, sizeof link);
}

void netlink_put(struct netlink *request, uint16_t type, const void *data, size_t size)
{
    const struct nlattr header = {.nla_len = (uint16_t)(sizeof header + size), .nla_type = type};
    append(request, &header, sizeof header);
    append(request, data, size);
}

void netlink_put_text(struct netlink *request, uint16_t type, const char *text)
{
    netlink_put(request, type, text, strlen(text) + 1);
}

void netlink_put_be32(struct netlink *request, uint16_t type, uint32_t value)
{
    netlink_put(request, type, &(uint32_t){htonl(value)}, sizeof value);
}

size_t netlink_open_nest(struct netlink *request, uint16_t type)
{
    size_t nest = request->size;
    netlink_put(request, type | NLA_F_NESTED, NULL, 0);
    return nest;
}

void netlink_close_nest(struct netlink *request, size_t nest)
{
    if (request->status == 0)
        ((struct nlattr *)(request->bytes + nest))->nla_len = (uint16_t)(request->size - nest);
}

int netlink_send(struct netlink *request, int socket)
{
    AUTO_FREE uint8_t *bytes = TAKE(request->bytes);
    return request->status ?: netlink_send_bytes(socket, bytes, request->size);
}

/* The kernel has answered by the time that send returns, and it answers only with errors. */
int netlink_send_bytes(int socket, const void *messages, size_t size)
{
    if (send(socket, messages, size, 0) < 0)
        return -errno;
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } reply = {0};
    if (recv(socket, &reply, sizeof reply, MSG_DONTWAIT) < 0)
        return errno == EAGAIN ? 0 : -errno;
    return reply.outcome.error;
}

int netlink_open(void)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    return fd < 0 ? -errno : fd;
}
