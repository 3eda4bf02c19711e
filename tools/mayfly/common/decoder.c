#include "mayfly/common/decoder.h"

#include <poll.h>

#include "vmm/base/cleanup.h"

#define PIECE_BYTES 65536
#define GZIP_ONLY (16 + MAX_WBITS)

int read_piece(int fd, int cancel_fd, struct bytes *to, struct error *error)
{
    char piece[PIECE_BYTES];
    ssize_t size;
    do {
        struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}};
        size = poll(fds, ARRAY_LENGTH(fds), -1);
        if (fds[1].revents)
            return fail(error, ECANCELED, "interrupted");
        if (size > 0)
            size = read(fd, piece, sizeof piece);
    } while (size < 0 && (errno == EINTR || errno == EAGAIN));
    if (size < 0 || bytes_append(to, piece, (size_t)size) < 0)
        return fail_errno(error, "cannot read it");
    return size > 0;
}

static int read_raw(struct decoder *decoder, struct bytes *to, struct error *error)
{
    int more = decoder->has_ended ? 0 : read_piece(decoder->fd, decoder->cancel_fd, to, error);
    decoder->has_ended = more == 0;
    return more;
}

static int unpack(struct decoder *decoder, struct error *error)
{
    z_stream *gzip = &decoder->gzip;
    unsigned char piece[PIECE_BYTES];
    for (;;) {
        gzip->next_out = piece;
        gzip->avail_out = sizeof piece;
        decoder->within_member |= gzip->avail_in > 0;
        int status = inflate(gzip, Z_SYNC_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return fail(error, EINVAL, "its gzip data is damaged: %s", gzip->msg ?: zError(status));
        if (status == Z_STREAM_END) { /* `cat a.gz b.gz` is gzip too */
            inflateReset(gzip);
            decoder->within_member = false;
        }
        size_t size = sizeof piece - gzip->avail_out;
        if (size > 0)
            return bytes_append(&decoder->plain, piece, size) ?: 1;
        if (gzip->avail_in > 0)
            continue;
        decoder->raw.size = 0;
        int more = read_raw(decoder, &decoder->raw, error);
        if (more == 0 && decoder->within_member)
            return fail(error, EINVAL, "its gzip data is cut short: copy the file again");
        if (more <= 0)
            return more;
        gzip->next_in = (unsigned char *)decoder->raw.data;
        gzip->avail_in = (unsigned)decoder->raw.size;
    }
}

static int read_plain(struct decoder *decoder, struct error *error)
{
    return decoder->is_gzip ? unpack(decoder, error) : read_raw(decoder, &decoder->plain, error);
}

static int read_two_bytes(struct decoder *decoder, struct error *error)
{
    int more = 1;
    while (more > 0 && decoder->plain.size < 2)
        more = read_plain(decoder, error);
    return more;
}

static int begin(struct decoder *decoder, struct error *error)
{
    struct bytes *plain = &decoder->plain;
    decoder->has_begun = true;
    TRY(read_two_bytes(decoder, error));
    if (bytes_start_with(plain, "\x1f\x8b")) {
        decoder->raw = *plain;
        *plain = (struct bytes){0};
        decoder->gzip.next_in = (unsigned char *)decoder->raw.data;
        decoder->gzip.avail_in = (unsigned)decoder->raw.size;
        if (inflateInit2(&decoder->gzip, GZIP_ONLY) != Z_OK)
            return fail(error, ENOMEM, "there is no memory to unpack it");
        decoder->is_gzip = true;
        TRY(read_two_bytes(decoder, error));
    }
    decoder->encoding = encoding_by_mark(plain);
    /* The mark is optional: JSON begins with ASCII, which has one zero byte in UTF-16. */
    if (plain->size >= 2 && !plain->data[0] != !plain->data[1])
        decoder->encoding = plain->data[0] ? ENCODING_UTF16_LE : ENCODING_UTF16_BE;
    return 0;
}

static int hand_on(struct decoder *decoder, struct bytes *to, bool is_last)
{
    struct bytes *plain = &decoder->plain;
    if (decoder->encoding != ENCODING_UTF8)
        return encoding_move_utf16(to, plain, decoder->encoding, is_last);
    TRY(bytes_append(to, plain->data, plain->size));
    bytes_drop(plain, plain->size);
    return 0;
}

int decoder_read(struct decoder *decoder, struct bytes *to, struct error *error)
{
    if (!decoder->has_begun)
        TRY(begin(decoder, error));
    size_t before = to->size;
    for (int more = 1;;) {
        if (hand_on(decoder, to, !more) < 0)
            return fail_errno(error, "cannot read it");
        if (to->size > before || !more)
            return to->size > before;
        TRY(more = read_plain(decoder, error));
    }
}

void decoder_free(struct decoder *decoder)
{
    if (decoder->is_gzip)
        inflateEnd(&decoder->gzip);
    decoder->is_gzip = false;
    bytes_free(&decoder->raw);
    bytes_free(&decoder->plain);
}
