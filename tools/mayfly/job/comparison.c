#include "mayfly/job/comparison.h"

#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "vmm/base/cleanup.h"

#define WINDOW_BYTES (16 << 10)
#define MAX_NUMBER_LENGTH WINDOW_BYTES

/* A blob, or else bytes, read through a window. */
struct cursor {
    const struct blob *blob;
    const struct bytes *bytes;
    uint64_t size;
    uint64_t at;
    const char *window;
    uint64_t window_start;
    uint64_t window_size;
    int status;
    char buffer[WINDOW_BYTES];
};

struct piece {
    uint64_t start;
    uint64_t end;
};

static void move_window(struct cursor *text, uint64_t offset)
{
    if (text->blob) {
        ssize_t size = blob_read(text->blob, offset, text->buffer, sizeof text->buffer);
        text->status = text->status ?: (int)MIN(size, 0);
    } else {
        bytes_evict(text->bytes);
    }
    text->window = text->blob ? text->buffer : text->bytes->data + offset;
    text->window_start = offset;
    text->window_size = sizeof text->buffer;
}

static unsigned char byte_at(struct cursor *text, uint64_t offset)
{
    if (offset - text->window_start >= text->window_size)
        move_window(text, offset);
    return (unsigned char)text->window[offset - text->window_start];
}

/* With its newline, or else without any of the white space at its end. */
static struct piece take_line(struct cursor *text, bool is_trimmed)
{
    struct piece line = {text->at, text->at};
    for (unsigned char byte = 0; byte != '\n' && text->at < text->size;) {
        byte = byte_at(text, text->at++);
        if (!is_trimmed || !isspace(byte))
            line.end = text->at;
    }
    return line;
}

static struct piece take_token(struct cursor *text)
{
    while (text->at < text->size && isspace(byte_at(text, text->at)))
        text->at++;
    uint64_t start = text->at;
    while (text->at < text->size && !isspace(byte_at(text, text->at)))
        text->at++;
    return (struct piece){start, text->at};
}

/* Past its end a text has only empty pieces, so trailing white space makes no difference. */
static struct piece take_piece(enum comparison_kind kind, struct cursor *text)
{
    if (kind == COMPARE_EXACT || kind == COMPARE_LINES)
        return take_line(text, kind == COMPARE_LINES);
    return take_token(text);
}

static bool read_word(struct cursor *text, struct piece token, char word[MAX_NUMBER_LENGTH + 1])
{
    uint64_t length = token.end - token.start;
    if (length > MAX_NUMBER_LENGTH)
        return false;
    for (size_t i = 0; i < length; i++)
        word[i] = (char)byte_at(text, token.start + i);
    word[length] = '\0';
    return strlen(word) == length;
}

static bool read_decimal(const char *word, double *number)
{
    char *end;
    *number = strtod(word, &end);
    return word[0] && !word[strspn(word, "0123456789+-.eE")] && !*end && isfinite(*number);
}

bool comparison_numbers_match(const struct comparison *comparison, const char *got,
                              const char *wanted)
{
    double number, right;
    if (!read_decimal(got, &number) || !read_decimal(wanted, &right) ||
        (comparison->has_exact_integers && !strpbrk(wanted, ".eE")))
        return false;
    return fabs(number - right) <= comparison->tolerance * (fabs(right) > 1 ? fabs(right) : 1);
}

static bool are_equal(struct cursor texts[2], const struct piece pieces[2], bool ignores_case)
{
    uint64_t length = pieces[0].end - pieces[0].start;
    if (length != pieces[1].end - pieces[1].start)
        return false;
    for (uint64_t i = 0; i < length; i++) {
        int got = byte_at(&texts[0], pieces[0].start + i),
            wanted = byte_at(&texts[1], pieces[1].start + i);
        if (got != wanted && !(ignores_case && tolower(got) == tolower(wanted)))
            return false;
    }
    return true;
}

static bool pieces_match(const struct comparison *comparison, struct cursor texts[2],
                         const struct piece pieces[2])
{
    char words[2][MAX_NUMBER_LENGTH + 1];
    return are_equal(texts, pieces, comparison->ignores_case) ||
           (comparison->kind == COMPARE_FLOAT && read_word(&texts[0], pieces[0], words[0]) &&
            read_word(&texts[1], pieces[1], words[1]) &&
            comparison_numbers_match(comparison, words[0], words[1]));
}

ssize_t comparison_find_difference(const struct comparison *comparison, const struct blob *output,
                                   const struct bytes *expected)
{
    struct cursor texts[2] = {
        {.blob = output, .size = output->size},
        {.bytes = expected, .size = expected->size},
    };
    struct cursor *got = &texts[0], *wanted = &texts[1];
    while (got->at < got->size || wanted->at < wanted->size) {
        const struct piece pieces[2] = {take_piece(comparison->kind, got),
                                        take_piece(comparison->kind, wanted)};
        if (pieces_match(comparison, texts, pieces))
            continue;
        ssize_t line = 1;
        for (uint64_t at = 0; at < pieces[0].start; at++)
            line += byte_at(got, at) == '\n';
        return got->status ?: line;
    }
    return got->status;
}
