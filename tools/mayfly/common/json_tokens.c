#include "mayfly/common/json_tokens.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define SPACES " \t\r\n"
#define MARKS "{}[]:,"
#define ESCAPE_BYTES (sizeof "\\ud800" - 1)

static bool is_among(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

struct json_token json_token_at(const char *text, size_t size)
{
    size_t end = 1;
    if (is_among(text[0], MARKS))
        return (struct json_token){JSON_TOKEN_MARK, text, 1};
    if (text[0] == '"') {
        while (end < size && text[end] != '"')
            end += text[end] == '\\' ? 2 : 1;
        return (struct json_token){JSON_TOKEN_STRING, text, MIN(end + 1, size)};
    }
    bool is_space = is_among(text[0], SPACES);
    while (end < size &&
           (is_space ? is_among(text[end], SPACES) : !is_among(text[end], SPACES MARKS "\"")))
        end++;
    return (struct json_token){is_space ? JSON_TOKEN_SPACE : JSON_TOKEN_WORD, text, end};
}

/* `third` has the digits that may follow the "d" of such an escape. */
static bool is_surrogate(const char *text, size_t size, const char *third)
{
    return size >= ESCAPE_BYTES && text[0] == '\\' && text[1] == 'u' && is_among(text[2], "dD") &&
           is_among(text[3], third) && isxdigit((unsigned char)text[4]) &&
           isxdigit((unsigned char)text[5]);
}

int json_put_whole_string(struct sink sink, const char *text, size_t size)
{
    size_t written = 0;
    for (size_t at = 0; at < size;) {
        bool is_high = is_surrogate(text + at, size - at, "89abAB");
        if (is_high &&
            is_surrogate(text + at + ESCAPE_BYTES, size - at - ESCAPE_BYTES, "cdefCDEF")) {
            at += 2 * ESCAPE_BYTES;
        } else if (is_high || is_surrogate(text + at, size - at, "cdefCDEF")) {
            TRY(sink_write(sink, text + written, at - written));
            TRY(sink_write(sink, "\\ufffd", ESCAPE_BYTES));
            written = at += ESCAPE_BYTES;
        } else {
            at += text[at] == '\\' ? 2 : 1;
        }
    }
    return sink_write(sink, text + written, size - written);
}

/* strtod also takes what JSON does not, such as .1e999, so jansson has the last word. */
static bool is_huge_number(const char *word)
{
    char *end;
    if (!isinf(strtod(word, &end)) || *end)
        return false;
    json_error_t mistake;
    json_auto_t *number = json_loads(word, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &mistake);
    return !number && json_error_code(&mistake) == json_error_numeric_overflow;
}

static bool is_dropped(const struct json_repair *repair, struct json_token token)
{
    AUTO_FREE char *word = strndup(token.text, token.size);
    if (!word || strlen(word) != token.size)
        return false;
    if (!strcmp(word, "NaN") || !strcmp(word, "Infinity") || !strcmp(word, "-Infinity"))
        return true;
    return repair->drops_huge && is_huge_number(word);
}

ssize_t json_repair(struct json_repair *repair, const char *text, size_t size, struct sink sink)
{
    size_t at = 0;
    for (int64_t depth = 0; at < size;) {
        struct json_token token = json_token_at(text + at, size - at);
        bool drops = token.kind == JSON_TOKEN_WORD && is_dropped(repair, token);
        repair->dropped_number |= drops;
        TRY(token.kind == JSON_TOKEN_STRING ? json_put_whole_string(sink, token.text, token.size)
            : drops                         ? sink_write(sink, "null", strlen("null"))
                                            : sink_write(sink, token.text, token.size));
        at += token.size;
        depth += is_among(token.text[0], "{[") - is_among(token.text[0], "}]");
        if (depth <= 0 && token.kind != JSON_TOKEN_SPACE)
            break;
    }
    return (ssize_t)at;
}
