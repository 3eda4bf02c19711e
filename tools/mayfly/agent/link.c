#include "mayfly/agent/link.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MAX_QUEUED (256 * KIB)
#define HANG_UP_MS 2000

/* The slowest transfer that is waited for. Emulation on a busy host comes near it. */
#define NS_PER_BYTE 1000
#define NS_PER_FILE (20 * NS_PER_MS)

int link_open(struct link *link, int fd, struct link_peer peer, int cancel_fd, int64_t timeout_ns,
              struct result *result)
{
    *link = (struct link){
        .channel.fd = fd,
        .peer = peer,
        .result = result,
        .cancel_fd = cancel_fd,
        .agent_version = PROTOCOL_VERSION,
        .deadline_ns = monotonic_ns() + timeout_ns,
    };
    struct frame_hello hello = {.version = PROTOCOL_VERSION, .realtime_ns = realtime_ns()};
    arc4random_buf(hello.seed, sizeof hello.seed);
    return link_send(link, FRAME_HELLO, &hello, sizeof hello);
}

void link_close(struct link *link)
{
    channel_close(&link->channel);
}

int link_begin_tunnel(struct link *link, const struct frame_route *routes, size_t count)
{
    TRY(link_send(link, FRAME_NETWORK, routes, count * sizeof *routes));
    TRY(link_expect(link, FRAME_DONE));
    TRY(link_send(link, FRAME_TUNNEL_BEGIN, NULL, 0));
    link_flush(link);
    return 0;
}

void link_hang_up(struct link *link)
{
    struct pollfd closed = {.fd = link->channel.fd, .events = POLLIN};
    if (shutdown(link->channel.fd, SHUT_WR) == 0)
        poll(&closed, 1, HANG_UP_MS);
    link_close(link);
}

void link_allow_for_file(struct link *link)
{
    link->deadline_ns += NS_PER_FILE;
}

void link_allow_for_bytes(struct link *link, uint64_t bytes)
{
    link->deadline_ns += (int64_t)bytes * NS_PER_BYTE;
}

int link_violation(struct link *link, const char *what)
{
    return result_fail(link->result, VERDICT_CRASHED, "the guest broke the protocol: it sent %s",
                       what);
}

void link_flush(struct link *link)
{
    if (link->peer_deaf || channel_send(&link->channel) < 0) {
        link->peer_deaf = true;
        link->channel.out.start = link->channel.out.end;
    }
}

static int report_failure(struct link *link, const struct frame *frame)
{
    struct frame_failure failure;
    if (frame->size <= sizeof failure)
        return link_violation(link, "a failure with no cause");
    frame_read(frame, &failure, sizeof failure);
    struct escaped_text cause;
    text_escape(cause.text, sizeof cause.text, (const char *)frame->payload + sizeof failure,
                frame->size - sizeof failure);
    if (failure.fault == FAULT_REQUEST && (!link->job_started || link->may_refuse)) {
        link->result->os_error = strerrorname_np((int)failure.code) ? (int)failure.code : 0;
        return result_fail(link->result, VERDICT_INVALID, "%s", cause.text);
    }
    return result_fail(link->result, link->job_started ? VERDICT_CRASHED : VERDICT_ERROR,
                       "the agent failed: %s", cause.text);
}

int link_take(struct link *link, struct frame *frame)
{
    int taken = channel_next(&link->channel, frame);
    if (taken < 0)
        return link_violation(link, "a frame that is too large");
    return taken && frame->type == FRAME_FAILURE ? report_failure(link, frame) : taken;
}

int link_receive(struct link *link)
{
    ssize_t received = channel_receive(&link->channel);
    if (received > 0 || received == -EAGAIN)
        return 0;
    if (received == -ENOMEM)
        return result_blame(link->result, VERDICT_ERROR, -ENOMEM);
    return link->peer.explain_end(link->peer.context, link->result);
}

static int receive_until(struct link *link, int64_t deadline_ns)
{
    struct pollfd fds[] = {
        {.fd = link->channel.fd, .events = POLLIN | (channel_unsent(&link->channel) ? POLLOUT : 0)},
        {.fd = link->cancel_fd, .events = POLLIN},
    };
    poll(fds, ARRAY_LENGTH(fds), poll_timeout_until(deadline_ns));
    if (fds[1].revents)
        return result_fail(link->result, VERDICT_CANCELLED, "cancelled %s",
                           link->job_started ? "while files came out" : "before the job started");
    return fds[0].revents & ~POLLOUT ? link_receive(link) : 0;
}

static int wait_and_receive(struct link *link)
{
    if (monotonic_ns() >= link->deadline_ns)
        return result_fail(link->result, link->job_started ? VERDICT_CRASHED : VERDICT_ERROR,
                           "the agent stopped answering %s the job",
                           link->job_started ? "after" : "before");
    return receive_until(link, link->deadline_ns);
}

int link_await(struct link *link, struct frame *frame, int64_t until_ns)
{
    for (bool is_late = false;; is_late = monotonic_ns() >= until_ns) {
        link_flush(link);
        int taken = link_take(link, frame);
        if (taken != 0 || is_late)
            return taken;
        TRY(receive_until(link, until_ns));
    }
}

int link_next(struct link *link, struct frame *frame)
{
    for (;;) {
        link_flush(link);
        int taken = link_take(link, frame);
        if (taken != 0)
            return MIN(taken, 0);
        TRY(wait_and_receive(link));
    }
}

int link_expect(struct link *link, enum frame_type type)
{
    struct frame frame;
    TRY(link_next(link, &frame));
    return frame.type == type ? 0 : link_violation(link, "a frame out of turn");
}

int link_ask_version(struct link *link)
{
    return link_send(link, FRAME_PING, NULL, 0) ?: link_await_version(link);
}

int link_await_version(struct link *link)
{
    struct frame frame;
    struct frame_version reply;
    TRY(link_next(link, &frame));
    if (frame.type != FRAME_DONE)
        return link_violation(link, "a frame out of turn");
    frame_read(&frame, &reply, sizeof reply);
    link->agent_version = MAX(reply.version, 1);
    return 0;
}

/* The agent has nothing to say before a request is whole, unless it is to refuse it. */
static int wait_for_room(struct link *link)
{
    while (channel_unsent(&link->channel) > MAX_QUEUED || link->peer_deaf) {
        link_flush(link);
        if (channel_unsent(&link->channel) <= MAX_QUEUED && !link->peer_deaf)
            break;
        TRY(wait_and_receive(link));
        struct frame frame;
        int taken = link_take(link, &frame);
        if (taken != 0)
            return taken < 0 ? taken : link_violation(link, "a frame out of turn");
    }
    return 0;
}

int link_send_parts(struct link *link, enum frame_type type, const void *head, size_t head_size,
                    const void *tail, size_t tail_size)
{
    TRY(wait_for_room(link));
    int status = channel_queue_parts(&link->channel, type, head, head_size, tail, tail_size);
    return result_blame(link->result, VERDICT_ERROR, status);
}

int link_send(struct link *link, enum frame_type type, const void *payload, size_t size)
{
    return link_send_parts(link, type, payload, size, NULL, 0);
}

int link_send_text(struct link *link, enum frame_type type, const char *text)
{
    size_t length = strlen(text);
    if (length >= FRAME_MAX_PAYLOAD)
        return result_fail(link->result, VERDICT_INVALID,
                           "an argument or variable is %s long, and Linux takes less than %s: "
                           "pass it on stdin or in a file",
                           format_size(length).text, format_size(FRAME_MAX_PAYLOAD).text);
    return link_send(link, type, text, length);
}
