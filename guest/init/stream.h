/* Blocking use of a channel, for the parts of a session that do one thing at a time. */
#pragma once

#include "guest/protocol/channel.h"

/* The most that is read from a file or a pipe for one frame, and queued before it must be sent. */
#define STREAM_CHUNK ((size_t)FRAME_MAX_PAYLOAD)

/* Waits for the next frame. -ECONNRESET at the end of the stream. */
int stream_next(struct channel *channel, struct frame *frame);

/* Waits until the host has sent anything more, or has closed the stream. */
int stream_await(const struct channel *channel);

/* Waits until the whole queue is sent. */
int stream_flush(struct channel *channel);

/* Flushes only a long queue, so that small frames leave together. */
int stream_relieve(struct channel *channel);

/* Sends the queue, and discards input until the host closes its end. Closing with input unread
 * would reset the stream, and the host might lose the last frames. */
void stream_finish(struct channel *channel);
