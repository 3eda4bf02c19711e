/* JSON as Python writes it, token by token. Beyond the standard, that has NaN and the infinities,
 * numbers of any size, and halves of surrogate pairs. Nothing here checks the grammar. */
#pragma once

#include <sys/types.h>

#include "mayfly/common/sink.h"

enum json_token_kind {
    JSON_TOKEN_SPACE,
    JSON_TOKEN_MARK, /* one of {}[]:, */
    JSON_TOKEN_STRING,
    JSON_TOKEN_WORD, /* a number, true, NaN, or nonsense */
};

struct json_token {
    enum json_token_kind kind;
    const char *text;
    size_t size;
};

/* The first token of a text that is not empty. */
struct json_token json_token_at(const char *text, size_t size);

/* Writes a string token, or its end, with U+FFFD for each half of a pair that stands alone. */
int json_put_whole_string(struct sink sink, const char *text, size_t size);

struct json_repair {
    bool drops_huge;     /* a number that no double holds becomes null too */
    bool dropped_number; /* is set, if one became null */
};

/* Writes the first value of `text` as standard JSON, with null for NaN and the infinities. Returns
 * how much of the text that was. */
ssize_t json_repair(struct json_repair *repair, const char *text, size_t size, struct sink sink);
