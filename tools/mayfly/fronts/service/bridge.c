#include "mayfly/fronts/service/bridge.h"

#include <microhttpd.h>
#include <poll.h>

#include "mayfly/fronts/service/clients.h"
#include "mayfly/fronts/service/service.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define PIECE_BYTES (32 << 10)
#define THREAD_STACK_BYTES (256 << 10)

enum bridge_side {
    SIDE_CLIENT,
    SIDE_SANDBOX,
    SIDES,
};

struct bridge {
    struct service *service;
    struct MHD_UpgradeResponseHandle *handle;
    int sockets[SIDES];         /* the client's belongs to the handle */
    struct bytes unsent[SIDES]; /* to that side */
    bool has_hung_up[SIDES];
    int64_t deadline_ns; /* for the other side to take the rest, once one has */
};

void bridge_free(struct bridge *bridge)
{
    if (!bridge)
        return;
    close_fd(&bridge->sockets[SIDE_SANDBOX]);
    bytes_free(&bridge->unsent[SIDE_CLIENT]);
    bytes_free(&bridge->unsent[SIDE_SANDBOX]);
    free(bridge);
}

/* A side is read only once the other has taken all, so its end loses nothing. */
static int serve_side(struct bridge *bridge, enum bridge_side side, const struct pollfd *watched)
{
    struct bytes *unsent = &bridge->unsent[side];
    if (watched->events & POLLOUT) {
        ssize_t sent = send(watched->fd, unsent->data, unsent->size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return -errno;
        bytes_drop(unsent, (size_t)MAX(sent, 0));
    }
    if (!(watched->events & POLLIN))
        return 0;
    char piece[PIECE_BYTES];
    ssize_t size = recv(watched->fd, piece, sizeof piece, MSG_DONTWAIT);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -EPIPE;
    return bytes_append(&bridge->unsent[!side], piece, (size_t)size);
}

static int turn(struct bridge *bridge)
{
    struct pollfd watched[] = {[SIDES] = {bridge->service->stop_fd, POLLIN, 0}};
    for (enum bridge_side side = 0; side < SIDES; side++) {
        short events =
            (bridge->unsent[side].size ? POLLOUT : 0) | (bridge->unsent[!side].size ? 0 : POLLIN);
        events |= bridge->has_hung_up[side] ? 0 : POLLRDHUP;
        watched[side] = (struct pollfd){events ? bridge->sockets[side] : -1, events, 0};
    }
    int timeout = bridge->deadline_ns ? poll_timeout_until(bridge->deadline_ns) : -1;
    if (poll(watched, ARRAY_LENGTH(watched), timeout) == 0)
        return -ETIMEDOUT;
    for (enum bridge_side side = 0; side < SIDES; side++) {
        if (watched[side].revents & ~(POLLIN | POLLOUT)) {
            bridge->has_hung_up[side] = true;
            bridge->deadline_ns = monotonic_ns() + bridge->service->options->client_timeout_ns;
        }
        if (watched[side].revents)
            TRY(serve_side(bridge, side, &watched[side]));
    }
    return watched[SIDES].revents ? -ECANCELED : 0;
}

static void end(struct bridge *bridge)
{
    struct service *service = bridge->service;
    MHD_upgrade_action(bridge->handle, MHD_UPGRADE_ACTION_CLOSE);
    bridge_free(bridge);
    service->bridges--;
}

static void *carry(void *bridge)
{
    while (turn(bridge) == 0)
        continue;
    end(bridge);
    return NULL;
}

static bool start_thread(struct bridge *bridge)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int code = pthread_create(&thread, &attributes, carry, bridge);
    pthread_attr_destroy(&attributes);
    return code == 0;
}

/* This must return, since under TLS the connection's own thread moves the bytes of `socket`. */
static void begin(void *context, struct MHD_Connection *connection, void *state, const char *early,
                  size_t early_size, MHD_socket socket, struct MHD_UpgradeResponseHandle *handle)
{
    (void)connection, (void)state;
    struct request *request = context;
    struct bridge *bridge = TAKE(request->bridge);
    bridge->handle = handle;
    bridge->sockets[SIDE_CLIENT] = socket;
    request->client->is_upgraded = true;
    request->client->deadline_ns = 0;
    /* In this order, a service that is stopping either waits for the bridge or has none. */
    bridge->service->bridges++;
    if (!bridge->service->is_working ||
        bytes_append(&bridge->unsent[SIDE_SANDBOX], early, early_size) < 0 || !start_thread(bridge))
        end(bridge);
}

int bridge_reply(struct request *request, int *stream, struct bytes *early)
{
    if (!(request->bridge = malloc(sizeof *request->bridge)))
        return -ENOMEM;
    *request->bridge = (struct bridge){.service = request->service,
                                       .sockets = {-1, take_fd(stream)},
                                       .unsent[SIDE_CLIENT] = *early};
    *early = (struct bytes){0};
    request->status = MHD_HTTP_SWITCHING_PROTOCOLS;
    request->response = MHD_create_response_for_upgrade(begin, request);
    return request->response ? reply_header(request, "Upgrade", "websocket") : -ENOMEM;
}
