/* Frames over a stream socket, buffered both ways. No call blocks, whatever the socket's mode, and
 * the peer can never make the channel hold more than two of the largest frames. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "guest/protocol/frames.h"

struct channel_buffer {
    uint8_t *bytes;
    size_t start;
    size_t end;
    size_t capacity;
};

/* Starts as `{.fd = socket}`. */
struct channel {
    int fd;
    struct channel_buffer in;
    struct channel_buffer out;
    bool is_frugal; /* it is one of many, so it holds little more than its largest frame */
};

/* `payload` is not aligned, and lasts until the next channel_receive. */
struct frame {
    uint32_t type;
    size_t size;
    const uint8_t *payload;
};

/* Frees the buffers and closes the socket. */
void channel_close(struct channel *channel);

/* Queues a frame whose payload is `head` and then `tail`. -EMSGSIZE if that is too large. */
int channel_queue_parts(struct channel *channel, enum frame_type type, const void *head,
                        size_t head_size, const void *tail, size_t tail_size);
int channel_queue(struct channel *channel, enum frame_type type, const void *payload, size_t size);
int channel_queue_text(struct channel *channel, enum frame_type type, const char *text);

/* To read straight into the queue: reserve gives room for a payload of up to `size` bytes (or
 * NULL), and commit, if it is called next, makes a frame of the first `size` of them. */
uint8_t *channel_reserve(struct channel *channel, size_t size);
void channel_commit(struct channel *channel, enum frame_type type, size_t size);

static inline size_t channel_unsent(const struct channel *channel)
{
    return channel->out.end - channel->out.start;
}

/* Sends as much of the queue as the socket takes now. */
int channel_send(struct channel *channel);

/* Reads what has arrived. Call it once channel_next has given 0. Returns the number of bytes, 0 at
 * the end of the stream, or -EAGAIN. */
ssize_t channel_receive(struct channel *channel);

/* Returns 1 with the next whole frame, 0 if there is none yet, or -EPROTO for one too large. */
int channel_next(struct channel *channel, struct frame *frame);

/* Copies a payload into its struct, by the rule that lets structs grow. */
void frame_read(const struct frame *frame, void *fields, size_t size);

/* Copies the payload from `offset` on as a terminated text. False if the payload is shorter than
 * `offset`, holds a NUL there, or does not fit. */
bool frame_read_text(const struct frame *frame, size_t offset, char *text, size_t capacity);

/* For a payload of texts that each end with a NUL: returns the one at `*offset`, and moves on. NULL
 * if no whole one is left. */
const char *frame_next_text(const struct frame *frame, size_t *offset);
