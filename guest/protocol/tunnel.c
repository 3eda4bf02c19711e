#include "guest/protocol/tunnel.h"

#include <string.h>
#include <sys/socket.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define CHUNK ((size_t)64 * 1024)
#define MAX_QUEUED (4 * CHUNK)

void tunnel_init(struct tunnel *tunnel, struct channel *channel, uint64_t max_bytes)
{
    *tunnel = (struct tunnel){.channel = channel, .bytes_left = max_bytes};
    for (uint32_t id = 0; id < TUNNEL_IDS; id++)
        tunnel->passages[id].fd = -1;
}

void tunnel_free(struct tunnel *tunnel)
{
    for (uint32_t id = 0; id < TUNNEL_IDS; id++)
        tunnel_release(tunnel, id, !tunnel->passages[id].got_end);
}

int tunnel_find_free(const struct tunnel *tunnel, uint32_t first, uint32_t end)
{
    for (uint32_t id = first; id < end; id++)
        if (tunnel->passages[id].state == PASSAGE_FREE)
            return (int)id;
    return -EBUSY;
}

int tunnel_send(struct tunnel *tunnel, enum frame_type type, uint32_t id, uint32_t value,
                const void *tail, size_t tail_size)
{
    struct frame_tunnel head = {.id = id, .value = value};
    return channel_queue_parts(tunnel->channel, type, &head, sizeof head, tail, tail_size);
}

int tunnel_read_head(const struct frame *frame, struct frame_tunnel *head)
{
    frame_read(frame, head, sizeof *head);
    return frame->size >= sizeof *head && head->id < TUNNEL_IDS ? 0 : -EPROTO;
}

void tunnel_open(struct tunnel *tunnel, uint32_t id)
{
    tunnel->passages[id].state = PASSAGE_OPEN;
    tunnel->passages[id].credit = TUNNEL_WINDOW;
}

void tunnel_release(struct tunnel *tunnel, uint32_t id, bool reset)
{
    struct passage *passage = &tunnel->passages[id];
    const struct linger at_once = {.l_onoff = 1};
    if (reset && passage->fd >= 0)
        setsockopt(passage->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    close_fd(&passage->fd);
    free(passage->held);
    *passage = (struct passage){.fd = -1};
}

/* A stream that was cut short must not look whole, so it ends with a reset. */
static int close_passage(struct tunnel *tunnel, uint32_t id)
{
    struct passage *passage = &tunnel->passages[id];
    bool got_close = passage->got_close;
    tunnel_release(tunnel, id, !passage->got_end || passage->start < passage->end);
    passage->state = got_close ? PASSAGE_FREE : PASSAGE_CLOSING;
    return tunnel_send(tunnel, FRAME_TUNNEL_CLOSE, id, 0, NULL, 0);
}

static bool spend(struct tunnel *tunnel, size_t size)
{
    tunnel->spent |= size > tunnel->bytes_left;
    tunnel->bytes_left -= tunnel->spent ? 0 : size;
    return !tunnel->spent;
}

bool tunnel_charge(struct tunnel *tunnel, size_t from_peer, size_t to_peer)
{
    tunnel->bytes_from_peer += from_peer;
    tunnel->bytes_to_peer += to_peer;
    return from_peer + to_peer == 0 || spend(tunnel, from_peer + to_peer);
}

int tunnel_forward(struct tunnel *tunnel, uint32_t id, const void *data, size_t size)
{
    struct passage *passage = &tunnel->passages[id];
    if (size > passage->credit || !spend(tunnel, size))
        return close_passage(tunnel, id);
    passage->credit -= size;
    tunnel->bytes_to_peer += size;
    return size > 0 ? tunnel_send(tunnel, FRAME_TUNNEL_DATA, id, 0, data, size) : 0;
}

static void write_held(struct passage *passage)
{
    size_t size = passage->end - passage->start;
    if (size > 0 && !passage->deaf) {
        ssize_t sent =
            send(passage->fd, passage->held + passage->start, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        /* What the other end said before it stopped listening can still be read. */
        passage->deaf = sent < 0 && errno != EAGAIN && errno != EINTR;
        size = (size_t)MAX(sent, 0);
    }
    if (passage->deaf)
        size = passage->end - passage->start;
    passage->start += size;
    passage->delivered += size;
}

/* Passes on what the peer has sent, and closes the passage once nothing more can happen on it. */
static int deliver(struct tunnel *tunnel, uint32_t id)
{
    struct passage *passage = &tunnel->passages[id];
    write_held(passage);
    if (passage->start == passage->end) {
        passage->start = passage->end = 0;
        if (passage->got_end && !passage->deaf) {
            shutdown(passage->fd, SHUT_WR);
            passage->deaf = true;
        }
        if (passage->got_close || (passage->deaf && passage->sent_end))
            return close_passage(tunnel, id);
    }
    if (passage->delivered < TUNNEL_WINDOW / 4)
        return 0;
    uint32_t credit = (uint32_t)passage->delivered;
    passage->delivered = 0;
    return tunnel_send(tunnel, FRAME_TUNNEL_CREDIT, id, credit, NULL, 0);
}

int tunnel_hold(struct tunnel *tunnel, uint32_t id, const uint8_t *data, size_t size)
{
    struct passage *passage = &tunnel->passages[id];
    size_t held = passage->end - passage->start;
    if (size == 0 || passage->got_end || held + passage->delivered + size > TUNNEL_WINDOW)
        return -EPROTO;
    if (!spend(tunnel, size))
        return close_passage(tunnel, id);
    if (!passage->held && !(passage->held = malloc(TUNNEL_WINDOW)))
        return -ENOMEM;
    if (passage->end + size > TUNNEL_WINDOW) {
        memmove(passage->held, passage->held + passage->start, held);
        passage->start = 0;
        passage->end = held;
    }
    memcpy(passage->held + passage->end, data, size);
    passage->end += size;
    tunnel->bytes_from_peer += size;
    return deliver(tunnel, id);
}

int tunnel_handle(struct tunnel *tunnel, const struct frame *frame)
{
    struct frame_tunnel head;
    TRY(tunnel_read_head(frame, &head));
    struct passage *passage = &tunnel->passages[head.id];
    if (frame->type < FRAME_TUNNEL_DATA || frame->type > FRAME_TUNNEL_CLOSE)
        return -EPROTO;
    if (passage->state == PASSAGE_CLOSING) {
        if (frame->type == FRAME_TUNNEL_CLOSE)
            passage->state = PASSAGE_FREE;
        return 0;
    }
    if (passage->state != PASSAGE_OPEN || passage->got_close)
        return -EPROTO;
    switch (frame->type) {
    case FRAME_TUNNEL_DATA:
        return tunnel_hold(tunnel, head.id, frame->payload + sizeof head,
                           frame->size - sizeof head);
    case FRAME_TUNNEL_CREDIT:
        if (head.value == 0 || head.value > TUNNEL_WINDOW - passage->credit)
            return -EPROTO;
        passage->credit += head.value;
        return 0;
    case FRAME_TUNNEL_END:
        if (passage->got_end)
            return -EPROTO;
        passage->got_end = true;
        return deliver(tunnel, head.id);
    default:
        passage->got_close = true;
        return deliver(tunnel, head.id);
    }
}

static bool may_read(const struct tunnel *tunnel, const struct passage *passage)
{
    return passage->state == PASSAGE_OPEN && !passage->sent_end && !passage->got_close &&
           passage->credit > 0 && channel_unsent(tunnel->channel) < MAX_QUEUED;
}

struct pollfd tunnel_watch(const struct tunnel *tunnel, uint32_t id)
{
    const struct passage *passage = &tunnel->passages[id];
    short events =
        (may_read(tunnel, passage) ? POLLIN : 0) | (passage->start < passage->end ? POLLOUT : 0);
    return (struct pollfd){.fd = events ? passage->fd : -1, .events = events};
}

static int read_socket(struct tunnel *tunnel, uint32_t id)
{
    struct passage *passage = &tunnel->passages[id];
    uint8_t data[CHUNK];
    /* Up to the cap exactly, and then one byte to learn whether there was more. */
    size_t room = MIN(MIN(sizeof data, passage->credit), MAX(tunnel->bytes_left, 1));
    ssize_t size = recv(passage->fd, data, room, MSG_DONTWAIT);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : close_passage(tunnel, id);
    if (size > 0)
        return tunnel_forward(tunnel, id, data, (size_t)size);
    passage->sent_end = true;
    return tunnel_send(tunnel, FRAME_TUNNEL_END, id, 0, NULL, 0);
}

int tunnel_serve(struct tunnel *tunnel, uint32_t id)
{
    struct passage *passage = &tunnel->passages[id];
    if (may_read(tunnel, passage))
        TRY(read_socket(tunnel, id));
    return passage->state == PASSAGE_OPEN ? deliver(tunnel, id) : 0;
}
