#include "mayfly/network/proxy.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "mayfly/job/address.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* A guest that does not read its answers gets no more of its questions read. */
#define MAX_UNSENT MIB

enum {
    WATCH_OWNER = TUNNEL_IDS,
    WATCH_STREAM,
    WATCH_ANSWERS,
    WATCH_LISTENERS,
};

static int hear_owner(struct proxy *proxy)
{
    char word;
    if (TEMP_FAILURE_RETRY(recv(proxy->owner, &word, 1, 0)) != 1)
        return -ESHUTDOWN;
    proxy->asked_to_finish |= word == PROXY_FINISH;
    return word;
}

int proxy_tell(struct proxy *proxy, const struct proxy_event *event)
{
    if (send_with_fds(proxy->owner, event, sizeof *event, NULL, 0) < 0)
        return -ESHUTDOWN;
    int word;
    do
        TRY(word = hear_owner(proxy));
    while (word != PROXY_GO_ON);
    return 0;
}

static int tell(void *proxy, const struct proxy_event *event)
{
    return proxy_tell(proxy, event);
}

static int look_up(void *proxy, uint32_t id, const char *name)
{
    return resolver_ask(&((struct proxy *)proxy)->resolver, id, name);
}

static void send_without_delay(int fd)
{
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

static int dial(void *proxy, const struct destination *to)
{
    (void)proxy;
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&to->address);
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(to->port)};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = htons(to->port), .sin6_addr = to->address};
    memcpy(&v4.sin_addr, to->address.s6_addr + 12, sizeof v4.sin_addr);
    AUTO_CLOSE int fd = socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    send_without_delay(fd);
    int status = is_v4 ? connect(fd, &v4, sizeof v4) : connect(fd, &v6, sizeof v6);
    return status < 0 && errno != EINPROGRESS ? -errno : take_fd(&fd);
}

static bool is_dialing(const struct passage *passage)
{
    return passage->state == PASSAGE_OPENING && passage->fd >= 0;
}

static bool has_room_for_incoming(const struct relay *relay)
{
    return !relay->finishing && tunnel_find_free(&relay->tunnel, TUNNEL_GUEST_IDS, TUNNEL_IDS) >= 0;
}

/* Returns a timeout for poll. */
static int list_watches(const struct proxy *proxy, struct pollfd *watched)
{
    const struct relay *relay = &proxy->relay;
    int64_t deadline_ns = INT64_MAX;
    for (uint32_t id = 0; id < TUNNEL_IDS; id++) {
        watched[id] = tunnel_watch(&relay->tunnel, id);
        if (is_dialing(&relay->tunnel.passages[id])) {
            watched[id] = (struct pollfd){relay->tunnel.passages[id].fd, POLLOUT, 0};
            deadline_ns = MIN(deadline_ns, relay->dialings[id].deadline_ns);
        }
    }
    size_t unsent = channel_unsent(&proxy->channel);
    watched[WATCH_OWNER] = (struct pollfd){proxy->owner, POLLIN, 0};
    watched[WATCH_STREAM] = (struct pollfd){
        proxy->channel.fd, (unsent < MAX_UNSENT ? POLLIN : 0) | (unsent ? POLLOUT : 0), 0};
    watched[WATCH_ANSWERS] = (struct pollfd){proxy->resolver.answers[0], POLLIN, 0};
    bool has_room = has_room_for_incoming(relay);
    for (size_t i = 0; i < proxy->config->published.count; i++)
        watched[WATCH_LISTENERS + i] =
            (struct pollfd){has_room ? proxy->listeners[i] : -1, POLLIN, 0};
    return deadline_ns == INT64_MAX ? -1 : poll_timeout_until(deadline_ns);
}

static int serve_passage(struct relay *relay, uint32_t id, bool is_ready)
{
    const struct passage *passage = &relay->tunnel.passages[id];
    if (!is_dialing(passage))
        return is_ready ? tunnel_serve(&relay->tunnel, id) : 0;
    int code = ETIMEDOUT;
    if (is_ready)
        getsockopt(passage->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    else if (monotonic_ns() < relay->dialings[id].deadline_ns)
        return 0;
    return relay_dialed(relay, id, code);
}

static int take_answer(struct proxy *proxy)
{
    struct lookup lookup;
    TRY(read_exactly(proxy->resolver.answers[0], &lookup, sizeof lookup));
    return relay_resolved(&proxy->relay, lookup.id, &lookup.found);
}

static int take_incoming(struct proxy *proxy, size_t index)
{
    struct sockaddr_in from = {0};
    int fd = accept4(proxy->listeners[index], &from, &(socklen_t){sizeof from}, SOCK_NONBLOCK);
    if (fd < 0)
        return 0;
    send_without_delay(fd);
    struct in6_addr address = address_from_ipv4(&from.sin_addr);
    struct destination peer;
    destination_from_address(&peer, &address, ntohs(from.sin_port));
    return relay_admit(&proxy->relay, fd, &proxy->config->published.items[index], &peer);
}

static int take_frames(struct proxy *proxy)
{
    ssize_t received = channel_receive(&proxy->channel);
    if (received <= 0 && received != -EAGAIN)
        return received == -ENOMEM ? -ENOMEM : -ESHUTDOWN;
    struct frame frame;
    int taken;
    while ((taken = channel_next(&proxy->channel, &frame)) > 0)
        TRY(relay_handle(&proxy->relay, &frame));
    return taken;
}

static int turn(struct proxy *proxy)
{
    struct relay *relay = &proxy->relay;
    if (proxy->asked_to_finish && !relay->finishing) {
        relay->finishing = true;
        TRY(channel_queue(&proxy->channel, FRAME_TUNNEL_FINISH, NULL, 0));
    }
    if (channel_send(&proxy->channel) < 0)
        return -ESHUTDOWN;
    struct pollfd watched[WATCH_LISTENERS + MAX_PUBLISHED_PORTS];
    int timeout = list_watches(proxy, watched);
    if (poll(watched, WATCH_LISTENERS + proxy->config->published.count, timeout) < 0)
        return errno == EINTR ? 0 : -errno;
    /* First, since any event takes what the owner has said. */
    if (watched[WATCH_OWNER].revents)
        TRY(hear_owner(proxy));
    for (uint32_t id = 0; id < TUNNEL_IDS; id++)
        TRY(serve_passage(relay, id, watched[id].revents));
    if (watched[WATCH_ANSWERS].revents)
        TRY(take_answer(proxy));
    for (size_t i = 0; i < proxy->config->published.count; i++)
        if (watched[WATCH_LISTENERS + i].revents && has_room_for_incoming(relay))
            TRY(take_incoming(proxy, i));
    if (watched[WATCH_STREAM].revents & ~POLLOUT)
        TRY(take_frames(proxy));
    return relay_account(relay);
}

static bool is_finished(const struct relay *relay)
{
    for (uint32_t id = 0; relay->finished && id < TUNNEL_IDS; id++)
        if (relay->tunnel.passages[id].start < relay->tunnel.passages[id].end)
            return false;
    return relay->finished;
}

int proxy_serve(struct proxy *proxy)
{
    const struct relay_world world = {proxy, tell, look_up, dial};
    relay_init(&proxy->relay, proxy->config, &proxy->channel, &world);
    int status = channel_queue(&proxy->channel, FRAME_TUNNEL_BEGIN, NULL, 0);
    while (status == 0 && !is_finished(&proxy->relay))
        status = turn(proxy);
    tunnel_free(&proxy->relay.tunnel);
    return status == -ESHUTDOWN ? 0 : status;
}
