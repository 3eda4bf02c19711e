#include "guest/protocol/channel.h"

#include <string.h>
#include <sys/socket.h>

#include "vmm/base/cleanup.h"

#define MAX_FRAME_BYTES (sizeof(struct frame_header) + FRAME_MAX_PAYLOAD)
#define FIRST_CAPACITY 4096

void channel_close(struct channel *channel)
{
    close_fd(&channel->fd);
    free(channel->in.bytes);
    free(channel->out.bytes);
    *channel = (struct channel){.fd = -1};
}

/* Buffers start small, since every page that a short job touches costs it a fault. */
static int make_room(struct channel_buffer *buffer, size_t room)
{
    size_t used = buffer->end - buffer->start;
    if (used == 0)
        buffer->start = buffer->end = 0;
    if (buffer->capacity - buffer->end >= room)
        return 0;
    if (buffer->start > 0) {
        memmove(buffer->bytes, buffer->bytes + buffer->start, used);
        buffer->start = 0;
        buffer->end = used;
    }
    if (buffer->capacity - used >= room)
        return 0;
    size_t capacity = MAX(used + room, used + used / 2);
    capacity = MAX(capacity, FIRST_CAPACITY);
    uint8_t *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        return -ENOMEM;
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return 0;
}

uint8_t *channel_reserve(struct channel *channel, size_t size)
{
    if (size > FRAME_MAX_PAYLOAD ||
        make_room(&channel->out, sizeof(struct frame_header) + size) < 0)
        return NULL;
    return channel->out.bytes + channel->out.end + sizeof(struct frame_header);
}

void channel_commit(struct channel *channel, enum frame_type type, size_t size)
{
    struct frame_header header = {.type = type, .size = (uint32_t)size};
    memcpy(channel->out.bytes + channel->out.end, &header, sizeof header);
    channel->out.end += sizeof header + size;
}

int channel_queue_parts(struct channel *channel, enum frame_type type, const void *head,
                        size_t head_size, const void *tail, size_t tail_size)
{
    if (head_size > FRAME_MAX_PAYLOAD || tail_size > FRAME_MAX_PAYLOAD - head_size)
        return -EMSGSIZE;
    uint8_t *payload = channel_reserve(channel, head_size + tail_size);
    if (!payload)
        return -ENOMEM;
    if (head_size > 0)
        memcpy(payload, head, head_size);
    if (tail_size > 0)
        memcpy(payload + head_size, tail, tail_size);
    channel_commit(channel, type, head_size + tail_size);
    return 0;
}

int channel_queue(struct channel *channel, enum frame_type type, const void *payload, size_t size)
{
    return channel_queue_parts(channel, type, payload, size, NULL, 0);
}

int channel_queue_text(struct channel *channel, enum frame_type type, const char *text)
{
    return channel_queue(channel, type, text, strlen(text));
}

int channel_send(struct channel *channel)
{
    while (channel_unsent(channel) > 0) {
        ssize_t sent = send(channel->fd, channel->out.bytes + channel->out.start,
                            channel_unsent(channel), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR)
            continue;
        if (sent < 0)
            return errno == EAGAIN ? 0 : -errno;
        channel->out.start += (size_t)sent;
    }
    return 0;
}

ssize_t channel_receive(struct channel *channel)
{
    struct channel_buffer *in = &channel->in;
    size_t held = in->end - in->start;
    if (held >= MAX_FRAME_BYTES)
        return -ENOBUFS;
    /* A full buffer means a busy stream, which is worth reading in large steps. */
    bool busy = !channel->is_frugal && in->capacity > 0 && in->end == in->capacity;
    size_t room = busy ? 2 * MAX_FRAME_BYTES - held : 1;
    if (make_room(in, room) < 0)
        return -ENOMEM;
    ssize_t received;
    do
        received = recv(channel->fd, in->bytes + in->end, in->capacity - in->end, MSG_DONTWAIT);
    while (received < 0 && errno == EINTR);
    if (received < 0)
        return -errno;
    in->end += (size_t)received;
    return received;
}

int channel_next(struct channel *channel, struct frame *frame)
{
    struct channel_buffer *in = &channel->in;
    struct frame_header header;
    size_t held = in->end - in->start;
    if (held < sizeof header)
        return 0;
    memcpy(&header, in->bytes + in->start, sizeof header);
    if (header.size > FRAME_MAX_PAYLOAD)
        return -EPROTO;
    if (held - sizeof header < header.size)
        return 0;
    *frame = (struct frame){
        .type = header.type,
        .size = header.size,
        .payload = in->bytes + in->start + sizeof header,
    };
    in->start += sizeof header + header.size;
    return 1;
}

void frame_read(const struct frame *frame, void *fields, size_t size)
{
    memset(fields, 0, size);
    memcpy(fields, frame->payload, MIN(size, frame->size));
}

bool frame_read_text(const struct frame *frame, size_t offset, char *text, size_t capacity)
{
    if (frame->size < offset || frame->size - offset >= capacity)
        return false;
    size_t length = frame->size - offset;
    memcpy(text, frame->payload + offset, length);
    text[length] = '\0';
    return strlen(text) == length;
}

const char *frame_next_text(const struct frame *frame, size_t *offset)
{
    if (*offset >= frame->size || !memchr(frame->payload + *offset, '\0', frame->size - *offset))
        return NULL;
    const char *text = (const char *)frame->payload + *offset;
    *offset += strlen(text) + 1;
    return text;
}
