#include "mayfly/fronts/report/lines.h"

#include <ctype.h>
#include <string.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* jansson counts bytes in an int. */
#define MAX_LINE_BYTES GIB

static int read_line(struct line_reader *reader, struct error *error)
{
    struct bytes *ahead = &reader->ahead;
    const char *newline = NULL;
    for (size_t searched = reader->at;;) {
        if (searched < ahead->size)
            newline = memchr(ahead->data + searched, '\n', ahead->size - searched);
        if (newline)
            break;
        bytes_drop(ahead, reader->at);
        reader->at = 0;
        searched = ahead->size;
        if (searched > MAX_LINE_BYTES)
            return fail(error, EFBIG, "line %ju is longer than %s", (uintmax_t)reader->number + 1,
                        format_size(MAX_LINE_BYTES).text);
        int more = decoder_read(&reader->decoder, ahead, error);
        if (more < 0 || ahead->size == 0)
            return more;
        if (more == 0)
            break;
    }
    reader->text = ahead->data + reader->at;
    reader->size = newline ? (size_t)(newline - reader->text) : ahead->size - reader->at;
    reader->has_newline = newline != NULL;
    reader->at += reader->size + reader->has_newline;
    reader->number++;
    return 1;
}

/* Files that were joined have a mark at the start of each. */
static size_t blank_length(const char *text, size_t size)
{
    const size_t mark = strlen(BYTE_ORDER_MARK);
    if (size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0)
        return mark;
    return size > 0 && isspace((uint8_t)text[0]);
}

int line_reader_next(struct line_reader *reader, struct error *error)
{
    int more;
    while ((more = read_line(reader, error)) > 0) {
        for (size_t blank; (blank = blank_length(reader->text, reader->size));) {
            reader->text += blank;
            reader->size -= blank;
        }
        if (reader->size > 0)
            break;
    }
    return more;
}

void line_reader_free(struct line_reader *reader)
{
    decoder_free(&reader->decoder);
    bytes_free(&reader->ahead);
}
