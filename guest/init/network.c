#include "guest/init/network.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "guest/init/loopback.h"
#include "guest/init/name_server.h"
#include "guest/init/proxy_reply.h"
#include "guest/init/proxy_request.h"
#include "guest/init/routes.h"
#include "guest/init/stream.h"
#include "guest/protocol/tunnel.h"
#include "vmm/base/cleanup.h"

#define ESTABLISHED "HTTP/1.1 200 Connection established\r\n\r\n"

enum client_stage {
    STAGE_READING,  /* its request to the HTTP proxy */
    STAGE_ASKING,   /* the host has yet to answer */
    STAGE_DRAINING, /* refused. Closing with its input unread would take the reason from it */
};

/* A program in the guest whose passage is opening. */
struct tunnel_client {
    enum client_stage stage;
    struct proxy_request *request; /* NULL if it came by a route of its own */
};

struct guest_network {
    struct tunnel tunnel;
    struct routes routes;
    struct name_server name_server;
    struct tunnel_client clients[TUNNEL_GUEST_IDS];
    struct proxy_reply replies[TUNNEL_IDS];
    bool finishing;
};

enum {
    WATCH_STREAM = TUNNEL_IDS,
    WATCH_QUERIES,
    WATCH_LISTENERS,
};

static void send_without_delay(int fd)
{
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

static int ask_host(struct guest_network *network, uint32_t id, const char *destination)
{
    network->clients[id].stage = STAGE_ASKING;
    return tunnel_send(&network->tunnel, FRAME_TUNNEL_CONNECT, id, 0, destination,
                       strlen(destination));
}

static void dismiss(struct guest_network *network, uint32_t id, bool reset)
{
    free(TAKE(network->clients[id].request));
    tunnel_release(&network->tunnel, id, reset);
}

static void refuse(struct guest_network *network, uint32_t id, int status, const char *reason)
{
    if (!network->clients[id].request)
        return dismiss(network, id, true);
    proxy_request_refuse(network->tunnel.passages[id].fd, status, reason);
    network->clients[id].stage = STAGE_DRAINING;
}

static int accept_client(struct guest_network *network, int listener)
{
    int id = tunnel_find_free(&network->tunnel, 0, TUNNEL_GUEST_IDS);
    int fd = id < 0 ? -1 : accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return 0;
    send_without_delay(fd);
    network->tunnel.passages[id] = (struct passage){.state = PASSAGE_OPENING, .fd = fd};
    char destination[TUNNEL_MAX_DESTINATION];
    if (!routes_find_destination(&network->routes, fd, destination)) {
        dismiss(network, (uint32_t)id, true);
        return 0;
    }
    if (destination[0])
        return ask_host(network, (uint32_t)id, destination);
    struct tunnel_client *client = &network->clients[id];
    *client = (struct tunnel_client){STAGE_READING, calloc(1, sizeof *client->request)};
    return client->request ? 0 : -ENOMEM;
}

static int read_client(struct guest_network *network, uint32_t id)
{
    struct proxy_request *request = network->clients[id].request;
    bool is_draining = network->clients[id].stage == STAGE_DRAINING;
    size_t kept = is_draining ? 0 : request->size;
    ssize_t size = recv(network->tunnel.passages[id].fd, request->bytes + kept,
                        PROXY_REQUEST_MAX_HEAD - kept, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        dismiss(network, id, false);
    if (size <= 0 || is_draining)
        return 0;
    request->size += (size_t)size;
    int status = proxy_request_parse(request);
    if (status < 0)
        refuse(network, id, 400,
               "this proxy takes CONNECT HOST:PORT, or a whole http:// URL: run this client "
               "without the proxy variables");
    return status > 0 ? ask_host(network, id, request->destination) : 0;
}

static int on_answer(struct guest_network *network, const struct frame *frame,
                     struct frame_tunnel head)
{
    struct tunnel *tunnel = &network->tunnel;
    char reason[TUNNEL_MAX_REASON];
    if (head.id >= TUNNEL_GUEST_IDS || tunnel->passages[head.id].state != PASSAGE_OPENING ||
        !frame_read_text(frame, sizeof head, reason, sizeof reason))
        return -EPROTO;
    if (head.value != ANSWER_CONNECTED) {
        refuse(network, head.id, head.value == ANSWER_REFUSED ? 403 : 502, reason);
        return 0;
    }
    AUTO_FREE struct proxy_request *request = TAKE(network->clients[head.id].request);
    tunnel_open(tunnel, head.id);
    network->replies[head.id] = (struct proxy_reply){.is_awaited = request && !request->is_connect};
    if (request && request->is_connect)
        send(tunnel->passages[head.id].fd, ESTABLISHED, strlen(ESTABLISHED), MSG_NOSIGNAL);
    return request ? tunnel_forward(tunnel, head.id, request->bytes, request->size) : 0;
}

/* If a refusal comes late, the relay finds the socket's error and closes the passage. */
static int on_incoming(struct tunnel *tunnel, struct frame_tunnel head)
{
    struct passage *passage = &tunnel->passages[head.id];
    if (head.id < TUNNEL_GUEST_IDS || passage->state != PASSAGE_FREE)
        return -EPROTO;
    passage->fd = loopback_connect((uint16_t)head.value);
    send_without_delay(passage->fd);
    tunnel_open(tunnel, head.id);
    if (passage->fd >= 0)
        return 0;
    passage->state = PASSAGE_CLOSING;
    return tunnel_send(tunnel, FRAME_TUNNEL_CLOSE, head.id, 0, NULL, 0);
}

/* The added header goes straight to the socket, since the host must get no credit for it. */
static int on_reply(struct guest_network *network, uint32_t id, const uint8_t *data, size_t size)
{
    struct tunnel *tunnel = &network->tunnel;
    const struct passage *passage = &tunnel->passages[id];
    size_t before = proxy_reply_scan(&network->replies[id], (const char *)data, size);
    TRY(tunnel_hold(tunnel, id, data, before ?: size));
    if (before == 0 || passage->state != PASSAGE_OPEN)
        return 0;
    if (passage->start == passage->end)
        send(passage->fd, PROXY_REPLY_HEADER, strlen(PROXY_REPLY_HEADER), MSG_NOSIGNAL);
    return before < size ? tunnel_hold(tunnel, id, data + before, size - before) : 0;
}

static int handle(struct guest_network *network, const struct frame *frame)
{
    struct frame_tunnel head;
    if (frame->type == FRAME_TUNNEL_FINISH) {
        network->finishing = true;
        return 0;
    }
    TRY(tunnel_read_head(frame, &head));
    if (frame->type == FRAME_TUNNEL_ANSWER)
        return on_answer(network, frame, head);
    if (frame->type == FRAME_TUNNEL_INCOMING)
        return on_incoming(&network->tunnel, head);
    if (frame->type == FRAME_TUNNEL_DATA && network->replies[head.id].is_awaited &&
        network->tunnel.passages[head.id].state == PASSAGE_OPEN)
        return on_reply(network, head.id, frame->payload + sizeof head, frame->size - sizeof head);
    return tunnel_handle(&network->tunnel, frame);
}

static int take_frames(struct guest_network *network)
{
    struct frame frame;
    int taken;
    while ((taken = channel_next(network->tunnel.channel, &frame)) > 0)
        TRY(handle(network, &frame));
    return taken;
}

static bool has_more_to_say(const struct tunnel *tunnel)
{
    for (uint32_t id = 0; id < TUNNEL_IDS; id++) {
        const struct passage *passage = &tunnel->passages[id];
        if (passage->state == PASSAGE_OPENING ||
            (passage->state == PASSAGE_OPEN && !passage->sent_end))
            return true;
    }
    return false;
}

static void list_watches(const struct guest_network *network, struct pollfd *watched)
{
    const struct tunnel *tunnel = &network->tunnel;
    for (uint32_t id = 0; id < TUNNEL_IDS; id++) {
        const struct passage *passage = &tunnel->passages[id];
        bool is_read =
            passage->state == PASSAGE_OPENING && network->clients[id].stage != STAGE_ASKING;
        watched[id] = is_read ? (struct pollfd){passage->fd, POLLIN, 0} : tunnel_watch(tunnel, id);
    }
    watched[WATCH_STREAM] = (struct pollfd){
        tunnel->channel->fd, POLLIN | (channel_unsent(tunnel->channel) ? POLLOUT : 0), 0};
    bool is_heard = channel_unsent(tunnel->channel) < TUNNEL_WINDOW * 2;
    watched[WATCH_QUERIES] = (struct pollfd){is_heard ? network->name_server.fd : -1, POLLIN, 0};
    /* Further clients wait in the backlog. */
    bool has_room = tunnel_find_free(tunnel, 0, TUNNEL_GUEST_IDS) >= 0;
    for (size_t i = 0; i < network->routes.listener_count; i++)
        watched[WATCH_LISTENERS + i] =
            (struct pollfd){has_room ? network->routes.listeners[i] : -1, POLLIN, 0};
}

static int turn(struct guest_network *network)
{
    struct tunnel *tunnel = &network->tunnel;
    struct pollfd watched[WATCH_LISTENERS + MAX_LISTENERS];
    TRY(take_frames(network));
    if (channel_send(tunnel->channel) < 0)
        return -ECONNRESET;
    list_watches(network, watched);
    bool may_finish = network->finishing && !has_more_to_say(tunnel);
    int ready =
        poll(watched, WATCH_LISTENERS + network->routes.listener_count, may_finish ? 0 : -1);
    if (ready == 0) {
        network->finishing = false;
        return channel_queue(tunnel->channel, FRAME_DONE, NULL, 0);
    }
    if (ready < 0)
        return errno == EINTR ? 0 : -errno;
    for (uint32_t id = 0; id < TUNNEL_IDS; id++)
        if (watched[id].revents)
            TRY(tunnel->passages[id].state == PASSAGE_OPENING ? read_client(network, id)
                                                              : tunnel_serve(tunnel, id));
    for (size_t i = 0; i < network->routes.listener_count; i++)
        if (watched[WATCH_LISTENERS + i].revents)
            TRY(accept_client(network, network->routes.listeners[i]));
    /* After the listeners, since it may change them. */
    if (watched[WATCH_QUERIES].revents)
        TRY(name_server_serve(&network->name_server, &network->routes, tunnel->channel));
    if (!(watched[WATCH_STREAM].revents & ~POLLOUT))
        return 0;
    ssize_t received = channel_receive(tunnel->channel);
    return received > 0 || received == -EAGAIN ? 0 : -ECONNRESET;
}

static void network_close(struct guest_network *network)
{
    close_fd(&network->name_server.fd);
    routes_close(&network->routes);
    tunnel_free(&network->tunnel);
    for (uint32_t id = 0; id < TUNNEL_GUEST_IDS; id++)
        free(network->clients[id].request);
}

int network_serve(struct channel *channel, const struct frame *request, int names_fd,
                  struct error *error)
{
    CLEANUP(network_close)
    struct guest_network network = {.routes = ROUTES_CLOSED(names_fd), .name_server.fd = -1};
    tunnel_init(&network.tunnel, channel, UINT64_MAX);
    TRY(routes_open(&network.routes, request, error));
    if (network.routes.allowed_count > 0)
        TRY(name_server_open(&network.name_server, error));
    TRY(channel_queue(channel, FRAME_DONE, NULL, 0));
    TRY(stream_flush(channel));
    struct frame begin;
    TRY(stream_next(channel, &begin));
    if (begin.type != FRAME_TUNNEL_BEGIN)
        return -EPROTO;
    for (;;)
        TRY(turn(&network));
}
