#include "guest/init/followers.h"

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

#define PIECE_BYTES ((size_t)16 * 1024) /* small, since a service holds one for each follower */
#define STALL_NS (30 * NS_PER_SECOND)

int followers_add(struct followers *followers, int *stream, const struct frame_follow *request)
{
    if (followers->count == MAX_FOLLOWERS)
        return -EAGAIN;
    struct follower *items = reallocarray(followers->items, followers->count + 1, sizeof *items);
    if (!items)
        return -ENOMEM;
    followers->items = items;

    struct follower follower = {.flags = request->flags, .progress_ns = monotonic_ns()};
    for (int i = 0; i < 2; i++) {
        uint64_t written = followers->log->process.written[i];
        follower.offsets[i] =
            request->flags & FOLLOW_FROM_NOW ? written : MIN(request->offsets[i], written);
        follower.ends[i] = request->flags & FOLLOW_NO_OUTPUT ? 0
                           : request->flags & FOLLOW_TO_END  ? UINT64_MAX
                                                             : written;
    }
    TRY(process_log_queue_description(followers->log, &follower.channel));
    follower.channel.fd = take_fd(stream);
    items[followers->count++] = follower;
    if (follower.ends[0] == UINT64_MAX)
        followers->awaited_since_ns = 0;
    return 0;
}

static int queue_output(struct follower *follower, const struct process_log *log, int index)
{
    uint64_t *offset = &follower->offsets[index];
    uint64_t end = MIN(follower->ends[index], log->process.written[index]);
    uint64_t start = MIN(process_log_start(log, index), end);
    if (*offset < start) {
        const struct frame_skipped skipped = {.is_stderr = (uint32_t)index,
                                              .bytes = start - *offset};
        *offset = start;
        TRY(channel_queue(&follower->channel, FRAME_SKIPPED, &skipped, sizeof skipped));
    }
    if (*offset >= end)
        return 0;
    return process_log_queue_output(log, index, offset, MIN(end - *offset, PIECE_BYTES),
                                    &follower->channel);
}

static int queue_more(struct follower *follower, const struct process_log *log)
{
    TRY(queue_output(follower, log, 0));
    TRY(queue_output(follower, log, 1));
    bool has_ended = log->process.flags & PROCESS_ENDED;
    if (channel_unsent(&follower->channel) > 0 || (!has_ended && (follower->flags & FOLLOW_TO_END)))
        return 0;
    follower->is_done = true;
    if (has_ended)
        TRY(channel_queue(&follower->channel, FRAME_EXIT, &log->process.exit,
                          sizeof log->process.exit));
    return channel_queue(&follower->channel, FRAME_DONE, NULL, 0);
}

static int serve(struct follower *follower, const struct process_log *log)
{
    for (;;) {
        size_t unsent = channel_unsent(&follower->channel);
        TRY(channel_send(&follower->channel));
        if (channel_unsent(&follower->channel) > 0)
            return 0;
        if (unsent > 0 || !follower->is_done)
            follower->progress_ns = monotonic_ns();
        if (!follower->is_done)
            TRY(queue_more(follower, log));
        if (channel_unsent(&follower->channel) == 0)
            return 0;
    }
}

void followers_serve(struct followers *followers, struct pollfd watched[MAX_FOLLOWERS])
{
    size_t kept = 0;
    for (size_t i = 0; i < followers->count; i++) {
        struct follower *follower = &followers->items[i];
        /* The host says nothing more, so anything to read is the end of the stream. */
        bool has_left = watched[i].fd == follower->channel.fd && (watched[i].revents & ~POLLOUT);
        watched[i].revents = 0;
        if (has_left || serve(follower, followers->log) < 0) {
            channel_close(&follower->channel);
            continue;
        }
        short events = channel_unsent(&follower->channel) > 0 ? POLLIN | POLLOUT : POLLIN;
        watched[kept] = (struct pollfd){.fd = follower->channel.fd, .events = events};
        followers->items[kept++] = *follower;
    }
    followers->count = kept;
}

static size_t room_after(uint64_t behind, int64_t progress_ns, int64_t *wake_ns)
{
    if (monotonic_ns() >= progress_ns + STALL_NS || behind > PROCESS_TAIL_BYTES)
        return PROCESS_TAIL_BYTES;
    if (behind == PROCESS_TAIL_BYTES)
        *wake_ns = MIN(*wake_ns, progress_ns + STALL_NS);
    return PROCESS_TAIL_BYTES - behind;
}

size_t followers_room(const struct followers *followers, int index, int64_t *wake_ns)
{
    uint64_t written = followers->log->process.written[index];
    size_t room = followers->awaited_since_ns
                      ? room_after(written, followers->awaited_since_ns, wake_ns)
                      : PROCESS_TAIL_BYTES;
    for (size_t i = 0; i < followers->count; i++) {
        const struct follower *follower = &followers->items[i];
        if (follower->offsets[index] >= MIN(follower->ends[index], written))
            continue;
        size_t own = room_after(written - follower->offsets[index], follower->progress_ns, wake_ns);
        room = MIN(room, own);
    }
    return room;
}

void followers_finish(struct followers *followers)
{
    struct pollfd watched[MAX_FOLLOWERS] = {0};
    do
        followers_serve(followers, watched);
    while (followers->count > 0 && poll(watched, followers->count, STALL_NS / NS_PER_MS) != 0);
    for (size_t i = 0; i < followers->count; i++)
        channel_close(&followers->items[i].channel);
    free(TAKE(followers->items));
    followers->count = 0;
}
