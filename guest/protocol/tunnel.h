/* TCP connections carried side by side over one stream, as frames.h describes. The agent and the
 * host's proxy each hold one tunnel, and add how connections begin. No call blocks, and the peer
 * can never make a connection hold more than TUNNEL_WINDOW bytes. */
#pragma once

#include <poll.h>

#include "guest/protocol/channel.h"

enum passage_state {
    PASSAGE_FREE,
    PASSAGE_OPENING, /* its owner is at work on it, and the peer must wait */
    PASSAGE_OPEN,
    PASSAGE_CLOSING, /* our CLOSE is sent, and the peer's has yet to come */
};

/* One connection: a non-blocking socket, joined to the peer's socket of the same id. */
struct passage {
    enum passage_state state;
    int fd;
    uint8_t *held; /* from the peer, for the socket: the bytes from `start` to `end` */
    size_t start;
    size_t end;
    size_t credit;    /* how much more the peer will take */
    size_t delivered; /* bytes that the peer has not had credit for yet */
    bool sent_end;
    bool got_end;
    bool got_close;
    bool deaf; /* the socket takes no more */
};

struct tunnel {
    struct channel *channel;
    struct passage passages[TUNNEL_IDS];
    uint64_t bytes_to_peer;
    uint64_t bytes_from_peer;
    uint64_t bytes_left; /* for both ways together */
    bool spent;          /* a connection has been cut for want of `bytes_left` */
};

void tunnel_init(struct tunnel *tunnel, struct channel *channel, uint64_t max_bytes);
void tunnel_free(struct tunnel *tunnel);

/* The first free id from `first` up to `end`, or -EBUSY. */
int tunnel_find_free(const struct tunnel *tunnel, uint32_t first, uint32_t end);

/* Queues a frame about one connection. */
int tunnel_send(struct tunnel *tunnel, enum frame_type type, uint32_t id, uint32_t value,
                const void *tail, size_t tail_size);

/* Reads the head of such a frame. -EPROTO if it is short, or its id is out of range. */
int tunnel_read_head(const struct frame *frame, struct frame_tunnel *head);

/* Starts to relay for the socket in the passage's `fd`. */
void tunnel_open(struct tunnel *tunnel, uint32_t id);

/* Relays bytes that the owner has already read from an open passage's socket. */
int tunnel_forward(struct tunnel *tunnel, uint32_t id, const void *data, size_t size);

/* Frees a passage that the peer does not count as open. With `reset`, its socket gets a TCP reset.
 */
void tunnel_release(struct tunnel *tunnel, uint32_t id, bool reset);

/* Counts bytes as if they had come from the peer, and gone to it. False if they pass the cap. */
bool tunnel_charge(struct tunnel *tunnel, size_t from_peer, size_t to_peer);

/* Takes bytes of a DATA frame for an open passage, which it may close. */
int tunnel_hold(struct tunnel *tunnel, uint32_t id, const uint8_t *data, size_t size);

/* Takes DATA, CREDIT, END and CLOSE. -EPROTO for any other frame, and for one out of turn. */
int tunnel_handle(struct tunnel *tunnel, const struct frame *frame);

/* What to poll for on behalf of a passage; the `fd` is -1 if nothing. Then call tunnel_serve for
 * each open passage that poll has marked. */
struct pollfd tunnel_watch(const struct tunnel *tunnel, uint32_t id);
int tunnel_serve(struct tunnel *tunnel, uint32_t id);
