/* The host's end of one stream to an agent. The agent may be hostile, so every wait has a deadline.
 * All failures go through the link's result. */
#pragma once

#include "guest/protocol/channel.h"
#include "mayfly/job/limits.h"
#include "mayfly/job/result.h"

/* What the host knows of the sandbox at the other end, whatever its agent says. */
struct link_peer {
    void *context;
    /* Fails with the reason why the stream ended before its time. */
    int (*explain_end)(void *context, struct result *result);
    /* The processor time that the host has spent on it, or a negative errno. */
    int64_t (*cpu_ns)(void *context);
};

struct link {
    struct channel channel;
    struct link_peer peer;
    struct result *result;
    const struct blob_room *room; /* for files that are captured; NULL, as at first, is memory */
    int cancel_fd;                /* readable when the caller gives up, or -1 */
    int64_t deadline_ns;          /* on the monotonic clock, for the calls below that wait */
    bool peer_deaf;               /* sending has failed; what the agent said before may tell why */
    uint32_t agent_version; /* taken to be today's, unless link_ask_version has said otherwise */
    bool job_started;       /* a failure may now be the job's doing, and is not worth a retry */
    bool may_refuse;        /* a further request has been made since, which may be a bad one */
};

#define LINK_CLOSED      \
    {                    \
        .channel.fd = -1 \
    }

/* Takes over `fd` and queues the greeting, with a deadline `timeout_ns` from now. */
int link_open(struct link *link, int fd, struct link_peer peer, int cancel_fd, int64_t timeout_ns,
              struct result *result);
void link_close(struct link *link);

/* These move the deadline on by the time that one more file, or so many bytes of one, may take. */
void link_allow_for_file(struct link *link);
void link_allow_for_bytes(struct link *link, uint64_t bytes);

/* These queue a frame, and wait only if much is queued. */
int link_send_parts(struct link *link, enum frame_type type, const void *head, size_t head_size,
                    const void *tail, size_t tail_size);
int link_send(struct link *link, enum frame_type type, const void *payload, size_t size);
int link_send_text(struct link *link, enum frame_type type, const char *text);

/* Sends what is queued, and waits for the next frame. A FAILURE frame is a failure. */
int link_next(struct link *link, struct frame *frame);
int link_expect(struct link *link, enum frame_type type);

/* For news that may never come, and so with no deadline: returns 1 with a frame, or 0 at `until_ns`
 * on the monotonic clock. */
int link_await(struct link *link, struct frame *frame, int64_t until_ns);

/* A lasting sandbox or a snapshot may hold the agent of an earlier release. Ask before sending it
 * files or anything else that is new, and before describing a process, which it would forget. */
int link_ask_version(struct link *link);

/* Waits for a DONE that tells the version. If it does not, the version is taken to be 1. */
int link_await_version(struct link *link);

/* Has the agent set up its network with these routes. From then on the stream is a tunnel. */
int link_begin_tunnel(struct link *link, const struct frame_route *routes, size_t count);

/* Ends the conversation, and waits until the agent has closed its end too. */
void link_hang_up(struct link *link);

/* For a caller with its own poll loop; none of these waits. link_take returns 1 with a frame, or 0.
 * link_receive is for when link_take has given 0, and the stream is readable. */
void link_flush(struct link *link);
int link_take(struct link *link, struct frame *frame);
int link_receive(struct link *link);

/* Fails as `crashed`. `what` completes "it sent ...". */
int link_violation(struct link *link, const char *what);
