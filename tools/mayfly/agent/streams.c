#include "mayfly/agent/streams.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "guest/protocol/frames.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static const char *const stream_names[] = {"stdout", "stderr"};

static bool is_empty_device(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 || (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3));
}

void streams_open(struct streams *streams, const struct stream_ends *ends, uint64_t limit)
{
    *streams = (struct streams){
        .input_fd = ends->input_fd,
        .input = ends->input,
        .limit = limit,
        .room = ends->room,
        .on_output = ends->on_output,
        .context = ends->context,
    };
    if (ends->input_fd >= 0)
        streams->input_ended = is_empty_device(ends->input_fd);
    else
        streams->input_ended = !ends->input || ends->input->size == 0;
    for (int i = 0; i < 2; i++)
        streams->outputs[i] = (struct stream_output){.writer.fd = ends->output_fds[i],
                                                     .drops_unread = ends->drops_unread};
}

void streams_hold(struct streams *streams, const struct places *places)
{
    replay_start(&streams->replay, places, streams->input_fd);
}

int streams_rewind(struct streams *streams, struct error *error)
{
    struct replay *replay = &streams->replay;
    replay->input_complete = streams->input_ended;
    TRY(replay_rewind(replay, streams->input_fd, error));
    streams->input_taken = 0;
    if (streams->input_fd < 0)
        streams->input_ended = !streams->input || streams->input->size == 0;
    else
        streams->input_ended = replay->input_complete && !replay_has_input(replay);
    for (int i = 0; i < 2; i++) {
        struct stream_output *output = &streams->outputs[i];
        bytes_free(&output->held);
        blob_free(&output->captured);
        *output = (struct stream_output){.writer = output->writer};
    }
    return 0;
}

bool streams_input_at_hand(const struct streams *streams)
{
    return streams->input_fd < 0 || replay_has_input(&streams->replay);
}

static size_t take_recorded_input(struct streams *streams, void *to, size_t capacity)
{
    struct replay *replay = &streams->replay;
    ssize_t size = replay_take_input(replay, to, capacity);
    if (size < 0)
        streams->replay_failure = (int)-size;
    streams->input_ended = size < 0 || (replay->input_complete && !replay_has_input(replay));
    return size > 0 ? (size_t)size : 0;
}

size_t streams_take_input(struct streams *streams, void *to, size_t capacity)
{
    if (replay_has_input(&streams->replay))
        return take_recorded_input(streams, to, capacity);
    if (streams->input_fd < 0) {
        size_t size = MIN(capacity, streams->input->size - streams->input_taken);
        memcpy(to, streams->input->data + streams->input_taken, size);
        bytes_evict(streams->input);
        streams->input_taken += size;
        streams->input_ended = streams->input_taken == streams->input->size;
        return size;
    }
    ssize_t size = read(streams->input_fd, to, capacity);
    streams->input_ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    if (size > 0)
        replay_record_input(&streams->replay, to, (size_t)size);
    return size > 0 ? (size_t)size : 0;
}

static bool is_captured(const struct stream_output *output)
{
    return output->writer.fd < 0;
}

static size_t held_by(const struct stream_output *output)
{
    return output->failure ? 0 : output->held.size - output->written;
}

size_t streams_held(const struct streams *streams)
{
    return held_by(&streams->outputs[0]) + held_by(&streams->outputs[1]);
}

static size_t write_some(struct stream_output *output, const void *data, size_t size)
{
    ssize_t written = nonblocking_write(&output->writer, data, size);
    if (output->drops_unread && (written == -EPIPE || written == -ECONNRESET))
        return size;
    if (written < 0)
        output->failure = (int)-written;
    return written < 0 ? 0 : (size_t)written;
}

static void pass_on(struct stream_output *output, const void *data, size_t size)
{
    size_t written = 0;
    if (size > 0 && !output->failure && held_by(output) == 0)
        written = write_some(output, data, size);
    if (written < size && !output->failure)
        output->failure =
            -bytes_append(&output->held, (const char *)data + written, size - written);
}

enum streams_state streams_put(struct streams *streams, int index, const void *data, size_t size)
{
    struct stream_output *output = &streams->outputs[index];
    if (size > streams->limit - output->total) {
        output->past_limit = true;
        size = streams->limit - output->total;
    }
    output->total += size;
    if (output->is_abandoned)
        return output->past_limit ? STREAMS_PAST_LIMIT : STREAMS_FLOWING;
    if (is_captured(output))
        output->failure =
            output->failure ?: -blob_append(&output->captured, streams->room, data, size);
    else if (!streams->replay.recording)
        pass_on(output, data, size);
    else if (size > 0)
        output->failure = -replay_record_output(&streams->replay, index, data, size);
    if (output->failure)
        return STREAMS_BROKEN;
    if (streams->on_output && size > 0 && is_captured(output) && !streams->replay.recording)
        streams->on_output(streams->context, index, &output->captured);
    return output->past_limit ? STREAMS_PAST_LIMIT : STREAMS_FLOWING;
}

bool streams_abandon(struct streams *streams, int index)
{
    struct stream_output *output = &streams->outputs[index];
    if (output->failure != EPIPE && !(output->failure == EIO && streams->terminal.is_open))
        return false;
    output->failure = 0;
    output->held.size = output->written = 0;
    return output->is_abandoned = true;
}

void streams_watch_output(const struct streams *streams, struct pollfd fds[2])
{
    for (int i = 0; i < 2; i++) {
        const struct stream_output *output = &streams->outputs[i];
        fds[i] = (struct pollfd){.fd = held_by(output) ? output->writer.fd : -1, .events = POLLOUT};
    }
}

enum streams_state streams_move_output(struct streams *streams, const struct pollfd fds[2])
{
    enum streams_state state = STREAMS_FLOWING;
    for (int i = 0; i < 2; i++) {
        struct stream_output *output = &streams->outputs[i];
        if (!fds[i].revents)
            continue;
        output->written += write_some(output, output->held.data + output->written, held_by(output));
        if (output->failure)
            state = STREAMS_BROKEN;
        if (held_by(output) == 0)
            output->held.size = output->written = 0;
    }
    return state;
}

void streams_judge(const struct streams *streams, struct result *result)
{
    for (int i = 1; i >= 0; i--) {
        const struct stream_output *output = &streams->outputs[i];
        if (output->failure == EPIPE) {
            result->cancel_signal = SIGPIPE;
            result_fail(result, VERDICT_CANCELLED, "the reader of %s went away", stream_names[i]);
        } else if (output->failure) {
            result_fail(result, VERDICT_ERROR, "cannot write the job's %s: %s", stream_names[i],
                        strerror(output->failure));
        } else if (output->past_limit) {
            result_fail(result, VERDICT_OUTPUT_LIMIT,
                        "the job wrote more than %s to %s (--max-output)",
                        format_size(streams->limit).text, stream_names[i]);
        }
    }
}

static bool deliver_the_rest(struct streams *streams, int cancel_fd)
{
    while (streams_held(streams) > 0) {
        struct pollfd fds[3] = {[2] = {.fd = cancel_fd, .events = POLLIN}};
        streams_watch_output(streams, fds);
        poll(fds, ARRAY_LENGTH(fds), -1);
        if (!fds[0].revents && !fds[1].revents && fds[2].revents)
            return false;
        streams_move_output(streams, fds);
    }
    return true;
}

static bool deliver_recorded(struct streams *streams, int cancel_fd)
{
    if (streams->replay.output.size == 0)
        return true;
    AUTO_FREE char *piece = malloc(FRAME_MAX_PAYLOAD);
    for (;;) {
        int index = 0;
        ssize_t size = piece ? replay_take_output(&streams->replay, &index, piece) : -ENOMEM;
        if (size <= 0) {
            streams->replay_failure = (int)-size;
            return true;
        }
        pass_on(&streams->outputs[index], piece, (size_t)size);
        if (!deliver_the_rest(streams, cancel_fd))
            return false;
    }
}

void streams_close(struct streams *streams, int cancel_fd, struct result *result)
{
    bool delivered = deliver_the_rest(streams, cancel_fd) && deliver_recorded(streams, cancel_fd);
    if (streams->replay_failure)
        result_fail(result, VERDICT_ERROR, "cannot read back the job's recorded streams: %s",
                    strerror(streams->replay_failure));
    if (result->verdict == VERDICT_OK || result->verdict == VERDICT_FAILED) {
        streams_judge(streams, result);
        if (!delivered)
            result_fail(result, VERDICT_CANCELLED, "cancelled before all output was delivered");
    }
    for (int i = 0; i < 2; i++) {
        struct stream_output *output = &streams->outputs[i];
        result->truncated |= output->past_limit;
        result->output[i] = output->captured;
        bytes_free(&output->held);
        nonblocking_close(&output->writer);
    }
    replay_free(&streams->replay);
    terminal_close(&streams->terminal);
    *streams = (struct streams){0};
}
