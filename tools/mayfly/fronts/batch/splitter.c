#include "mayfly/fronts/batch/splitter.h"

#include <string.h>

#include "mayfly/job/job_json.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define MARK_BYTES (sizeof BYTE_ORDER_MARK - 1)
#define MAX_LOOKED_AHEAD MIB
#define NO_MORE 256 /* in place of a byte */

_Static_assert(MAX_JOB_JSON_BYTES == 64 * MIB, "the message names the limit");
#define TOO_LONG "the job is larger than 64 MiB"
#define NOT_TEXT                                                                               \
    "it holds binary data, not JSON in UTF-8, UTF-16 or gzip: unpack or convert it, and pipe " \
    "its JSON lines into `mayfly batch -`"

static bool is_space(int byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

/* The byte that is `distance` past the next one. */
static int peek(struct splitter *splitter, size_t distance, struct error *error)
{
    if (splitter->at == splitter->ahead.size)
        splitter->at = splitter->ahead.size = 0;
    while (splitter->at + distance >= splitter->ahead.size) {
        int more = decoder_read(&splitter->decoder, &splitter->ahead, error);
        if (more <= 0)
            return more ?: NO_MORE;
    }
    return (unsigned char)splitter->ahead.data[splitter->at + distance];
}

/* The first byte from `*distance` on that is not white space. `*distance` ends up just past it. */
static int peek_past_space(struct splitter *splitter, size_t *distance, struct error *error)
{
    int byte;
    do
        byte = peek(splitter, (*distance)++, error);
    while (is_space(byte) && *distance < MAX_LOOKED_AHEAD);
    return byte;
}

/* Files that were joined have a mark at the start of each. */
static int skip_mark(struct splitter *splitter, struct error *error)
{
    for (size_t i = 0; i < MARK_BYTES; i++) {
        int byte = peek(splitter, i, error);
        if (byte != (unsigned char)BYTE_ORDER_MARK[i])
            return MIN(byte, 0);
    }
    splitter->at += MARK_BYTES;
    return 1;
}

/* Returns the first byte of the next job, or of what ends an array. */
static int skip_between(struct splitter *splitter, struct error *error)
{
    bool has_items = splitter->mode == SPLIT_ARRAY || splitter->mode == SPLIT_OBJECTS;
    for (;;) {
        int skipped = skip_mark(splitter, error);
        TRY(skipped);
        if (skipped)
            continue;
        int byte = peek(splitter, 0, error);
        if (!is_space(byte) && !(has_items && byte == ','))
            return byte;
        splitter->line += !has_items && byte == '\n';
        splitter->at++;
    }
}

/* Lines whose first is "[1, 2]" or "[[[[" are still lines. */
static int choose_mode(struct splitter *splitter, struct error *error)
{
    int first = skip_between(splitter, error), second = 0, third = 0;
    size_t distance = 1;
    TRY(first);
    if (first == '[' || first == '{')
        TRY(second = peek_past_space(splitter, &distance, error));
    else if (memchr(splitter->ahead.data + splitter->at, '\0', splitter->ahead.size - splitter->at))
        return fail(error, EINVAL, NOT_TEXT); /* and not thousands of invalid lines */
    if (first == '[' && second == ']')
        TRY(third = peek_past_space(splitter, &distance, error));
    splitter->mode = SPLIT_LINES;
    if (first == '[' && (second == '{' || third == NO_MORE)) {
        splitter->mode = SPLIT_ARRAY;
        splitter->at++;
    } else if (first == '{' && second == '"' &&
               memchr(splitter->ahead.data + splitter->at, '\n', distance)) {
        splitter->mode = SPLIT_OBJECTS;
    }
    if (splitter->mode != SPLIT_LINES)
        splitter->line = 0;
    return 0;
}

static int keep(struct splitter *splitter, size_t size, struct error *error)
{
    const char *data = splitter->ahead.data + splitter->at;
    splitter->at += size;
    if (!splitter->flaw && splitter->text.size + size > MAX_JOB_JSON_BYTES + strlen("\r\n")) {
        splitter->flaw = TOO_LONG;
        id_finder_feed(&splitter->id, splitter->text.data, splitter->text.size);
        bytes_free(&splitter->text);
    }
    if (splitter->flaw)
        id_finder_feed(&splitter->id, data, size);
    else if (bytes_append(&splitter->text, data, size) < 0)
        return fail_errno(error, "cannot hold line %ju", (uintmax_t)splitter->line);
    return 0;
}

/* Where a job's text has got to. */
struct scan {
    bool is_over;
    bool is_quoted;
    bool is_escaped;
    uint64_t depth;
};

/* These two return how much of `data` belongs to the job. */
static size_t scan_line(struct scan *scan, const char *data, size_t size)
{
    const char *newline = memchr(data, '\n', size);
    scan->is_over = newline != NULL;
    return newline ? (size_t)(newline - data) + 1 : size;
}

static size_t scan_item(struct scan *scan, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        char byte = data[i];
        if (scan->is_escaped) {
            scan->is_escaped = false;
        } else if (scan->is_quoted) {
            scan->is_escaped = byte == '\\';
            scan->is_quoted = byte != '"';
        } else if (byte == '"') {
            scan->is_quoted = true;
        } else if (byte == '{' || byte == '[') {
            scan->depth++;
        } else if (scan->depth == 0 && (byte == ',' || byte == ']')) {
            scan->is_over = true;
            return i;
        } else if (scan->depth > 0 && (byte == '}' || byte == ']') && --scan->depth == 0) {
            scan->is_over = true;
            return i + 1;
        }
    }
    return size;
}

static int read_text(struct splitter *splitter, struct error *error)
{
    struct scan scan = {0};
    while (!scan.is_over) {
        int byte = peek(splitter, 0, error);
        TRY(byte);
        if (byte == NO_MORE) {
            splitter->mode = SPLIT_LINES; /* this job's result will say that it was cut short */
            break;
        }
        const char *data = splitter->ahead.data + splitter->at;
        size_t size = splitter->ahead.size - splitter->at;
        TRY(keep(splitter, (splitter->is_item ? scan_item : scan_line)(&scan, data, size), error));
    }
    struct bytes *text = &splitter->text;
    while (text->size > 0 && is_space(text->data[text->size - 1]))
        text->data[--text->size] = '\0';
    return 1;
}

int splitter_next(struct splitter *splitter, struct error *error)
{
    if (splitter->text.capacity > MIB)
        bytes_free(&splitter->text);
    splitter->text.size = 0;
    if (splitter->flaw)
        splitter->id = (struct id_finder){0};
    splitter->flaw = NULL;
    if (splitter->mode == SPLIT_UNDECIDED)
        TRY(choose_mode(splitter, error));
    int first = skip_between(splitter, error);
    if (splitter->mode != SPLIT_LINES && first == ']') {
        /* Whatever follows is read as lines, the first of them numbered as the next item. */
        uint64_t items = splitter->line;
        splitter->at++;
        splitter->mode = SPLIT_LINES;
        first = skip_between(splitter, error);
        splitter->line = items;
    }
    TRY(first);
    splitter->is_item = splitter->mode != SPLIT_LINES;
    if (first == NO_MORE && splitter->mode != SPLIT_ARRAY)
        return 0;
    splitter->line++;
    if (first == NO_MORE)
        splitter->flaw = "the array ends with no ']', so jobs may be missing";
    return read_text(splitter, error);
}

void splitter_free(struct splitter *splitter)
{
    decoder_free(&splitter->decoder);
    bytes_free(&splitter->text);
    bytes_free(&splitter->ahead);
}
