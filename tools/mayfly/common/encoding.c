#include "mayfly/common/encoding.h"

#include <endian.h>
#include <string.h>
#include <unistr.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

enum encoding encoding_by_mark(const struct bytes *text)
{
    if (bytes_start_with(text, "\xff\xfe"))
        return ENCODING_UTF16_LE;
    return bytes_start_with(text, "\xfe\xff") ? ENCODING_UTF16_BE : ENCODING_UTF8;
}

int encoding_move_utf16(struct bytes *to, struct bytes *from, enum encoding encoding, bool is_last)
{
    size_t at = 0;
    while (at < from->size) {
        uint16_t units[2] = {0};
        size_t count = MIN(from->size - at, sizeof units) / 2;
        memcpy(units, from->data + at, 2 * count);
        for (size_t i = 0; i < count; i++)
            units[i] = encoding == ENCODING_UTF16_BE ? be16toh(units[i]) : le16toh(units[i]);
        ucs4_t character = 0xfffd;
        int used = count ? u16_mbtoucr(&character, units, count) : -2;
        if (used == -2 && !is_last)
            break;
        uint8_t utf8[4];
        TRY(bytes_append(to, utf8, (size_t)u8_uctomb(utf8, character, sizeof utf8)));
        at += used == 2 ? 4 : 2;
    }
    bytes_drop(from, MIN(at, from->size));
    return 0;
}

int encoding_make_utf8(struct bytes *text)
{
    enum encoding encoding = encoding_by_mark(text);
    if (encoding != ENCODING_UTF8) {
        CLEANUP(bytes_free) struct bytes utf16 = *text;
        *text = (struct bytes){0};
        TRY(encoding_move_utf16(text, &utf16, encoding, true));
    }
    if (bytes_start_with(text, BYTE_ORDER_MARK))
        bytes_drop(text, strlen(BYTE_ORDER_MARK));
    return 0;
}

void encoding_make_unix_lines(struct bytes *text)
{
    const char *newline = text->size ? memchr(text->data, '\n', text->size) : NULL;
    if (!newline && text->size && (text->data[0] == '#' || text->data[text->size - 1] == '\r'))
        for (char *end = text->data; (end = strchr(end, '\r'));)
            *end = '\n';
    if (!newline || newline == text->data || newline[-1] != '\r')
        return;
    size_t kept = 0;
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] != '\r' || text->data[i + 1] != '\n')
            text->data[kept++] = text->data[i];
    text->data[kept] = '\0';
    text->size = kept;
}
