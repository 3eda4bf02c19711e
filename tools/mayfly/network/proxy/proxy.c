#include "mayfly/network/proxy/proxy.h"

#include <sys/socket.h>

#include "mayfly/job/address.h"
#include "mayfly/network/proxy/own_address.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* A guest that does not read its answers gets no more of its questions read. */
#define MAX_UNSENT MIB

enum {
    WATCH_OWNER = TUNNEL_IDS,
    WATCH_STREAM,
    WATCH_ANSWERS,
    WATCH_PORTS,
    WATCH_LISTENERS,
    WATCH_INTERCEPTORS = WATCH_LISTENERS + MAX_PUBLISHED_PORTS, /* two for each */
    WATCH_COUNT = WATCH_INTERCEPTORS + 2 * MAX_INTERCEPTORS,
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

static int dial(void *proxy, const struct destination *to)
{
    (void)proxy;
    return dialer_connect(to);
}

static bool is_own(void *proxy, const struct in6_addr *address)
{
    return own_address_is(((struct proxy *)proxy)->routes, address);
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
    for (size_t i = 0; i < WATCH_COUNT; i++)
        watched[i] = (struct pollfd){.fd = -1};
    for (uint32_t id = 0; id < TUNNEL_IDS; id++) {
        watched[id] = tunnel_watch(&relay->tunnel, id);
        if (dialer_is_at_work(&relay->tunnel.passages[id])) {
            watched[id] = dialer_watch(&proxy->dialer, relay, id);
            deadline_ns = MIN(deadline_ns, relay->dialings[id].deadline_ns);
        }
    }
    for (size_t i = 0; i < MAX_INTERCEPTORS; i++) {
        const struct interceptor *each = proxy->dialer.interceptors[i];
        int64_t due_ns =
            each ? interceptor_watch(each, &watched[WATCH_INTERCEPTORS + 2 * i]) : INT64_MAX;
        deadline_ns = MIN(deadline_ns, due_ns);
    }
    size_t unsent = channel_unsent(&proxy->channel);
    watched[WATCH_OWNER] = (struct pollfd){proxy->owner, POLLIN, 0};
    watched[WATCH_STREAM] = (struct pollfd){
        proxy->channel.fd, (unsent < MAX_UNSENT ? POLLIN : 0) | (unsent ? POLLOUT : 0), 0};
    watched[WATCH_ANSWERS] = (struct pollfd){proxy->resolver.answers[0], POLLIN, 0};
    if (has_room_for_incoming(relay)) {
        watched[WATCH_PORTS] = (struct pollfd){proxy->ports, POLLIN, 0};
        for (size_t i = 0; i < proxy->published.count; i++)
            watched[WATCH_LISTENERS + i] = (struct pollfd){proxy->listeners[i], POLLIN, 0};
    }
    return deadline_ns == INT64_MAX ? -1 : poll_timeout_until(deadline_ns);
}

static void note_port_use(struct proxy *proxy)
{
    proxy->config->port_used_ns = monotonic_ns();
}

static int serve_passage(struct proxy *proxy, uint32_t id, bool is_ready)
{
    struct relay *relay = &proxy->relay;
    if (dialer_is_at_work(&relay->tunnel.passages[id]))
        return dialer_serve(&proxy->dialer, relay, id, is_ready);
    if (is_ready && id >= TUNNEL_GUEST_IDS)
        note_port_use(proxy);
    return is_ready ? tunnel_serve(&relay->tunnel, id) : 0;
}

static int serve_interceptor(struct proxy *proxy, size_t index, const struct pollfd *watched)
{
    struct interceptor **interceptor = &proxy->dialer.interceptors[index];
    bool goes_on = interceptor_serve(*interceptor, watched);
    struct destination_text destination;
    const char *complaint = interceptor_take_complaint(*interceptor, &destination);
    if (complaint)
        TRY(relay_count_refusal(&proxy->relay, destination.text, complaint));
    struct interceptor_surplus surplus = interceptor_take_surplus(*interceptor);
    if (!tunnel_charge(&proxy->relay.tunnel, surplus.sent, surplus.received) || !goes_on)
        interceptor_close(interceptor);
    return 0;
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
    dialer_send_without_delay(fd);
    note_port_use(proxy);
    struct in6_addr address = address_from_ipv4(&from.sin_addr);
    struct destination peer;
    destination_from_address(&peer, &address, ntohs(from.sin_port));
    return relay_admit(&proxy->relay, fd, &proxy->published.items[index], &peer);
}

static int take_port(struct proxy *proxy)
{
    struct published_port port;
    int fd;
    if (receive_with_fds(proxy->ports, &port, sizeof port, &fd, 1) != sizeof port)
        return -ESHUTDOWN;
    note_port_use(proxy);
    if (fd < 0)
        return 0;
    if (port.host == 0)
        return relay_admit(&proxy->relay, fd, &port, NULL);
    if (proxy->published.count == MAX_PUBLISHED_PORTS)
        return -E2BIG;
    proxy->listeners[proxy->published.count] = fd;
    proxy->published.items[proxy->published.count++] = port;
    return 0;
}

static int take_frames(struct proxy *proxy)
{
    ssize_t received = channel_receive(&proxy->channel);
    if (received <= 0 && received != -EAGAIN)
        return received == -ENOMEM ? -ENOMEM : -ESHUTDOWN;
    struct frame frame;
    int taken;
    while ((taken = channel_next(&proxy->channel, &frame)) > 0) {
        struct frame_tunnel head;
        TRY(relay_handle(&proxy->relay, &frame));
        if (frame.type == FRAME_TUNNEL_DATA && tunnel_read_head(&frame, &head) == 0 &&
            head.id >= TUNNEL_GUEST_IDS)
            note_port_use(proxy);
    }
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
    struct pollfd watched[WATCH_COUNT];
    int timeout = list_watches(proxy, watched);
    if (poll(watched, WATCH_COUNT, timeout) < 0)
        return errno == EINTR ? 0 : -errno;
    /* First, since any event takes what the owner has said. */
    if (watched[WATCH_OWNER].revents)
        TRY(hear_owner(proxy));
    for (size_t i = 0; i < MAX_INTERCEPTORS; i++)
        if (proxy->dialer.interceptors[i])
            TRY(serve_interceptor(proxy, i, &watched[WATCH_INTERCEPTORS + 2 * i]));
    for (uint32_t id = 0; id < TUNNEL_IDS; id++)
        TRY(serve_passage(proxy, id, watched[id].revents));
    if (watched[WATCH_ANSWERS].revents)
        TRY(take_answer(proxy));
    if (watched[WATCH_PORTS].revents)
        TRY(take_port(proxy));
    for (size_t i = 0; i < proxy->published.count; i++)
        if (watched[WATCH_LISTENERS + i].revents && has_room_for_incoming(relay))
            TRY(take_incoming(proxy, i));
    if (watched[WATCH_STREAM].revents & ~POLLOUT)
        TRY(take_frames(proxy));
    return relay_account(relay);
}

static bool is_finished(const struct proxy *proxy)
{
    const struct relay *relay = &proxy->relay;
    for (uint32_t id = 0; relay->finished && id < TUNNEL_IDS; id++)
        if (relay->tunnel.passages[id].start < relay->tunnel.passages[id].end)
            return false;
    for (size_t i = 0; relay->finished && i < MAX_INTERCEPTORS; i++)
        if (proxy->dialer.interceptors[i] &&
            !interceptor_has_delivered(proxy->dialer.interceptors[i]))
            return false;
    return relay->finished;
}

int proxy_serve(struct proxy *proxy)
{
    const struct relay_world world = {proxy, tell, look_up, dial, is_own};
    relay_init(&proxy->relay, proxy->config, &proxy->channel, &world);
    proxy->relay.upstream = proxy->upstream;
    proxy->relay.finishing = proxy->config->is_finishing;
    int status = 0;
    while (status == 0 && !is_finished(proxy))
        status = turn(proxy);
    tunnel_free(&proxy->relay.tunnel);
    return status == -ESHUTDOWN ? 0 : status;
}
