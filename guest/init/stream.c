#include "guest/init/stream.h"

#include <poll.h>
#include <sys/socket.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

static int wait_for(const struct channel *channel, short events)
{
    struct pollfd watched = {.fd = channel->fd, .events = events};
    return TEMP_FAILURE_RETRY(poll(&watched, 1, -1)) < 0 ? -errno : 0;
}

int stream_next(struct channel *channel, struct frame *frame)
{
    for (;;) {
        int found = channel_next(channel, frame);
        if (found != 0)
            return MIN(found, 0);
        ssize_t received = channel_receive(channel);
        if (received == -EAGAIN)
            TRY(wait_for(channel, POLLIN));
        else if (received <= 0)
            return received == 0 ? -ECONNRESET : (int)received;
    }
}

int stream_await(const struct channel *channel)
{
    return channel->in.start < channel->in.end ? 0 : wait_for(channel, POLLIN);
}

int stream_flush(struct channel *channel)
{
    for (;;) {
        TRY(channel_send(channel));
        if (channel_unsent(channel) == 0)
            return 0;
        TRY(wait_for(channel, POLLOUT));
    }
}

int stream_relieve(struct channel *channel)
{
    return channel_unsent(channel) < STREAM_CHUNK ? 0 : stream_flush(channel);
}

void stream_finish(struct channel *channel)
{
    if (stream_flush(channel) < 0)
        return;
    shutdown(channel->fd, SHUT_WR);
    struct frame frame;
    while (stream_next(channel, &frame) == 0)
        continue;
}
