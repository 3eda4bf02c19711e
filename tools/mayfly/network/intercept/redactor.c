#include "mayfly/network/intercept/redactor.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "mayfly/common/base64.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

/* A shorter piece of base64 would be found in unrelated replies. */
#define MIN_BASE64_LENGTH 8

struct redaction {
    char *text;
    size_t length;
    char *replacement;
    size_t next; /* where it was last found in what is held */
};

static struct redaction *redactions_of(const struct redactor *redactor)
{
    return (struct redaction *)redactor->redactions.data;
}

size_t redactor_count(const struct redactor *redactor)
{
    return redactor->redactions.size / sizeof(struct redaction);
}

int redactor_add(struct redactor *redactor, const char *text, const char *replacement)
{
    AUTO_FREE char *from = strdup(text);
    AUTO_FREE char *to = strdup(replacement);
    if (!from || !to)
        return -ENOMEM;
    const struct redaction added = {from, strlen(from), to, 0};
    TRY(bytes_append(&redactor->redactions, &added, sizeof added));
    from = to = NULL;
    return 0;
}

/* The characters that depend on `text` alone, where `offset` bytes come before it. */
static int encode_at(struct bytes *encoded, const char *text, size_t offset)
{
    CLEANUP(bytes_free) struct bytes padded = {0};
    TRY(bytes_append(&padded, "..", offset));
    TRY(bytes_append_text(&padded, text));
    TRY(base64_append(encoded, padded.data, padded.size));
    encoded->size = padded.size * 8 / 6;
    encoded->data[encoded->size] = '\0';
    bytes_drop(encoded, (offset * 8 + 5) / 6);
    return 0;
}

int redactor_add_with_base64(struct redactor *redactor, const char *text, const char *replacement)
{
    for (size_t offset = 0; offset < 3; offset++) {
        CLEANUP(bytes_free) struct bytes from = {0};
        CLEANUP(bytes_free) struct bytes to = {0};
        TRY(encode_at(&from, text, offset));
        TRY(encode_at(&to, replacement, offset));
        if (from.size >= MIN_BASE64_LENGTH)
            TRY(redactor_add(redactor, from.data, to.data));
    }
    return redactor_add(redactor, text, replacement);
}

void redactor_keep_first(struct redactor *redactor, size_t count)
{
    struct redaction *all = redactions_of(redactor);
    for (size_t i = count; i < redactor_count(redactor); i++) {
        free(all[i].text);
        free(all[i].replacement);
    }
    redactor->redactions.size = MIN(redactor->redactions.size, count * sizeof *all);
}

/* A text that begins before this place is either there whole, or not there. */
static size_t find_undecided(const struct redactor *redactor)
{
    const struct bytes *held = &redactor->held;
    size_t earliest = held->size;
    for (size_t i = 0; i < redactor_count(redactor); i++) {
        const struct redaction *each = &redactions_of(redactor)[i];
        for (size_t tail = 1; tail < each->length && tail <= held->size; tail++) {
            const char *start = held->data + held->size - tail;
            if (iscntrl((unsigned char)*start))
                break;
            if (start[0] == each->text[0] && (tail == 1 || start[1] == each->text[1]))
                earliest = MIN(earliest, held->size - tail);
        }
    }
    return earliest;
}

/* The earliest at or after `from`, and of those the longest. NULL if there is none. */
static const struct redaction *find_next(const struct redactor *redactor, size_t from)
{
    const struct bytes *held = &redactor->held;
    const struct redaction *best = NULL;
    for (size_t i = 0; i < redactor_count(redactor); i++) {
        struct redaction *each = &redactions_of(redactor)[i];
        if (from == 0 || each->next < from) {
            const char *found =
                memmem(held->data + from, held->size - from, each->text, each->length);
            each->next = found ? (size_t)(found - held->data) : SIZE_MAX;
        }
        if (each->next != SIZE_MAX && (!best || each->next < best->next ||
                                       (each->next == best->next && each->length > best->length)))
            best = each;
    }
    return best;
}

int redactor_run(struct redactor *redactor, const char *data, size_t size, bool is_last,
                 struct bytes *out)
{
    struct bytes *held = &redactor->held;
    TRY(bytes_append(held, data, size));
    size_t undecided = is_last ? held->size : find_undecided(redactor), done = 0;
    int replaced = 0;
    for (const struct redaction *found; (found = find_next(redactor, done)); replaced++) {
        if (found->next >= undecided)
            break;
        TRY(bytes_append(out, held->data + done, found->next - done));
        TRY(bytes_append_text(out, found->replacement));
        done = found->next + found->length;
    }
    TRY(bytes_append(out, held->data + done, MAX(undecided, done) - done));
    bytes_drop(held, MAX(undecided, done));
    return replaced;
}

void redactor_free(struct redactor *redactor)
{
    redactor_keep_first(redactor, 0);
    bytes_free(&redactor->redactions);
    bytes_free(&redactor->held);
}
