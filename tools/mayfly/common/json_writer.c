#include "mayfly/common/json_writer.h"

#include <sodium/utils.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

#define PIECE_BYTES (48 << 10) /* a multiple of 3, so that pieces of base64 join up */

void json_writer_start(struct json_writer *writer, struct sink sink)
{
    writer->sink = sink;
    writer->status = 0;
    writer->has_sibling = false;
    writer->used = 0;
}

static bool is_well(struct json_writer *writer, ssize_t status)
{
    if (writer->status == 0 && status < 0)
        writer->status = (int)status;
    return writer->status == 0;
}

static void flush(struct json_writer *writer)
{
    if (writer->status == 0)
        is_well(writer, sink_write(writer->sink, writer->buffer, writer->used));
    writer->used = 0;
}

int json_writer_finish(struct json_writer *writer)
{
    flush(writer);
    return writer->status;
}

static void put(struct json_writer *writer, const char *data, size_t size)
{
    for (size_t taken; size > 0; data += taken, size -= taken) {
        if (writer->used == sizeof writer->buffer)
            flush(writer);
        taken = MIN(size, sizeof writer->buffer - writer->used);
        memcpy(writer->buffer + writer->used, data, taken);
        writer->used += taken;
    }
}

/* jansson spells these the same, but calls snprintf for each control: seconds for 64M of NULs. */
static void put_escaped(struct json_writer *writer, const char *data, size_t size)
{
    static const char letters[256] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                      ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    for (size_t i = 0; i < size; i++) {
        if (writer->used > sizeof writer->buffer - sizeof "\\u0000")
            flush(writer);
        char *to = writer->buffer + writer->used;
        uint8_t byte = (uint8_t)data[i];
        if (letters[byte]) {
            *to++ = '\\';
            *to++ = letters[byte];
        } else if (byte < ' ') {
            to = mempcpy(to, byte < 16 ? "\\u000" : "\\u001", 5);
            *to++ = "0123456789ABCDEF"[byte % 16];
        } else {
            *to++ = data[i];
        }
        writer->used = (size_t)(to - writer->buffer);
    }
}

static void begin_value(struct json_writer *writer, const char *key)
{
    if (writer->has_sibling)
        put(writer, ", ", 2);
    writer->has_sibling = true;
    if (!key)
        return;
    put(writer, "\"", 1);
    put_escaped(writer, key, strlen(key));
    put(writer, "\": ", 3);
}

void json_write_open(struct json_writer *writer, const char *key, char bracket)
{
    begin_value(writer, key);
    put(writer, &bracket, 1);
    writer->has_sibling = false;
}

void json_write_close(struct json_writer *writer, char bracket)
{
    put(writer, &bracket, 1);
    writer->has_sibling = true;
}

static int put_piece(void *context, const void *data, size_t size)
{
    struct json_writer *writer = context;
    put(writer, data, size);
    return writer->status;
}

void json_write(struct json_writer *writer, const char *key, json_t *value)
{
    json_auto_t *owned = value;
    begin_value(writer, key);
    is_well(writer, json_pour(owned, (struct sink){put_piece, writer}));
}

void json_write_verbatim(struct json_writer *writer, const char *key, const char *text, size_t size)
{
    begin_value(writer, key);
    put(writer, text, size);
}

void json_write_blob(struct json_writer *writer, const char *key, const struct blob *text)
{
    begin_value(writer, key);
    if (text && text->size > 0)
        is_well(writer, blob_copy(text, (struct sink){put_piece, writer}));
    else
        put(writer, "null", strlen("null"));
}

bool json_write_text(struct json_writer *writer, const char *key, const struct blob *text)
{
    CLEANUP(bytes_free) struct bytes repaired = {0};
    char piece[PIECE_BYTES];
    begin_value(writer, key);
    put(writer, "\"", 1);
    for (uint64_t offset = 0, size; offset < text->size; offset += size) {
        if (!is_well(writer, blob_read(text, offset, piece, sizeof piece)))
            break;
        size = text->size - offset;
        if (size > sizeof piece)
            size = text_whole_length(piece, sizeof piece);
        if (text_is_utf8(piece, size)) {
            put_escaped(writer, piece, size);
            continue;
        }
        repaired.size = 0;
        is_well(writer, text_append_repaired(&repaired, piece, size));
        put_escaped(writer, repaired.data, repaired.size);
    }
    put(writer, "\"", 1);
    return !repaired.data;
}

void json_write_base64(struct json_writer *writer, const char *key, const struct blob *data)
{
    unsigned char piece[PIECE_BYTES];
    char text[PIECE_BYTES / 3 * 4 + 1];
    begin_value(writer, key);
    put(writer, "\"", 1);
    for (uint64_t offset = 0; offset < data->size; offset += sizeof piece) {
        ssize_t size = blob_read(data, offset, piece, sizeof piece);
        if (!is_well(writer, size))
            break;
        /* It clears all the room that it is given. */
        size_t room = sodium_base64_encoded_len((size_t)size, sodium_base64_VARIANT_ORIGINAL);
        sodium_bin2base64(text, room, piece, (size_t)size, sodium_base64_VARIANT_ORIGINAL);
        put(writer, text, room - 1);
    }
    put(writer, "\"", 1);
}

void json_write_newline(struct json_writer *writer)
{
    put(writer, "\n", 1);
}
