#include "mayfly/common/text.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define MAX_NAME_LENGTH 64

bool text_is_utf8(const char *data, size_t size)
{
    return size == 0 || !u8_check((const uint8_t *)data, size);
}

static bool is_incomplete_character(const char *data, size_t size)
{
    ucs4_t character;
    return u8_mbtoucr(&character, (const uint8_t *)data, size) == -2;
}

size_t text_whole_length(const char *data, size_t size)
{
    for (size_t back = 1; back <= MIN(size, 3); back++)
        if (is_incomplete_character(data + size - back, back))
            return size - back;
    return size;
}

int text_append_repaired(struct bytes *to, const char *data, size_t size)
{
    const char *end = data + size, *broken;
    while ((broken = (const char *)u8_check((const uint8_t *)data, (size_t)(end - data)))) {
        TRY(bytes_append(to, data, (size_t)(broken - data)));
        TRY(bytes_append_text(to, "\ufffd"));
        /* How much u8_mbtouc would skip depends on the library's version. */
        data = broken + 1;
        while (data < end && is_incomplete_character(broken, (size_t)(data - broken) + 1))
            data++;
    }
    return bytes_append(to, data, (size_t)(end - data));
}

/* Controls, Unicode's default ignorable characters, and blanks that pass for a space. Some are
 * letters to an interpreter: U+3164 can be a whole variable's name in JavaScript. */
static bool is_hidden(ucs4_t character)
{
    const uint32_t categories = UC_CATEGORY_MASK_Cc | UC_CATEGORY_MASK_Cf | UC_CATEGORY_MASK_Z;
    /* Two symbols that draw nothing, and controls that are newer than Debian 12's tables. */
    if (character == 0x2800 || character == 0xfffc || (character >= 0x13439 && character < 0x13440))
        return true;
    return character != ' ' && (uc_is_general_category_withtable(character, categories) ||
                                uc_is_property_default_ignorable_code_point(character));
}

void text_escape(char *to, size_t capacity, const char *data, size_t size)
{
    size_t used = 0;
    for (size_t at = 0; at < size;) {
        ucs4_t character;
        int decoded = u8_mbtoucr(&character, (const uint8_t *)data + at, size - at);
        size_t length = (size_t)MAX(decoded, 1);
        char piece[12];
        if (character == '\n' || character == '\t') {
            snprintf(piece, sizeof piece, "\\%c", character == '\n' ? 'n' : 't');
        } else if (decoded < 0 || (character < 0x80 && is_hidden(character))) {
            snprintf(piece, sizeof piece, "\\x%02x", (uint8_t)data[at]);
        } else if (is_hidden(character)) {
            snprintf(piece, sizeof piece, character > 0xffff ? "\\U%08x" : "\\u%04x", character);
        } else {
            memcpy(piece, data + at, length);
            piece[length] = '\0';
        }
        size_t piece_length = strlen(piece);
        if (used + piece_length + sizeof "..." > capacity) {
            memcpy(to + used, "...", sizeof "...");
            return;
        }
        memcpy(to + used, piece, piece_length);
        used += piece_length;
        at += length;
    }
    to[used] = '\0';
}

struct escaped_text escaped(const char *text)
{
    struct escaped_text result;
    text_escape(result.text, sizeof result.text, text, strlen(text));
    return result;
}

size_t text_distance(const char *typed, const char *known)
{
    size_t row[MAX_NAME_LENGTH + 1];
    size_t width = strnlen(known, MAX_NAME_LENGTH);
    for (size_t column = 0; column <= width; column++)
        row[column] = column;
    for (size_t i = 0; typed[i] && i < MAX_NAME_LENGTH; i++) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column <= width; column++) {
            bool differ = tolower((uint8_t)typed[i]) != tolower((uint8_t)known[column - 1]);
            size_t by_changing = diagonal + differ;
            size_t by_adding = MIN(row[column], row[column - 1]) + 1;
            diagonal = row[column];
            row[column] = MIN(by_changing, by_adding);
        }
    }
    return row[width];
}

bool text_is_name(const char *text)
{
    size_t length = 0;
    for (; text[length]; length++)
        if (!isalnum((uint8_t)text[length]) && (length == 0 || !strchr("._-", text[length])))
            return false;
    return length > 0 && length <= MAX_NAME_LENGTH;
}

void text_random_id(char *to, size_t digits)
{
    uint8_t random[64];
    arc4random_buf(random, digits);
    for (size_t i = 0; i < digits; i++)
        to[i] = "0123456789abcdef"[random[i] % 16];
    to[digits] = '\0';
}

const char *text_last_line(struct bytes *output)
{
    while (output->size > 0 && isspace((uint8_t)output->data[output->size - 1]))
        output->data[--output->size] = '\0';
    if (output->size == 0)
        return "";
    const char *newline = memrchr(output->data, '\n', output->size);
    return newline ? newline + 1 : output->data;
}
