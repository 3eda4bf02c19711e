/* Splits Java or JavaScript into words, literals and marks, and drops comments. The text is
 * hostile, and need not be valid: the result then only decides how its compiler is called. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TOKENS_MAX_DEPTH 256

enum token_kind {
    TOKEN_END,
    TOKEN_WORD, /* a name, a keyword or a number */
    TOKEN_LITERAL,
    TOKEN_MARK, /* one character, "=>" or "..." */
};

struct lexeme {
    enum token_kind kind;
    const char *text;
    size_t length;
    unsigned depth;    /* the brackets around it, of any kind. A bracket's own do not count */
    bool follows_line; /* a line ended between it and the token before */
};

/* Set the first three, and leave the rest zero. */
struct tokens {
    const char *at, *end;
    bool is_javascript;
    struct lexeme last;
    unsigned depth;
    bool is_in_template[TOKENS_MAX_DEPTH]; /* the bracket at this depth is a "${" */
};

/* TOKEN_END also once brackets nest too deeply. */
struct lexeme tokens_next(struct tokens *tokens);

bool token_is(const struct lexeme *token, const char *text);

/* `words` has a space after each. */
bool token_is_among(const struct lexeme *token, const char *words);
