#include "mayfly/plan/tokens.h"

#include <ctype.h>
#include <string.h>

#include "vmm/base/cleanup.h"

bool token_is(const struct lexeme *token, const char *text)
{
    return token->kind != TOKEN_LITERAL && token->length == strlen(text) &&
           memcmp(token->text, text, token->length) == 0;
}

bool token_is_among(const struct lexeme *token, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + 1)
        if (token->kind != TOKEN_LITERAL && length == token->length &&
            memcmp(token->text, words, length) == 0)
            return true;
    return false;
}

static bool accept(struct tokens *tokens, const char *text)
{
    size_t length = strlen(text);
    if ((size_t)(tokens->end - tokens->at) < length || memcmp(tokens->at, text, length) != 0)
        return false;
    tokens->at += length;
    return true;
}

static bool is_at_line_end(const struct tokens *tokens)
{
    return tokens->at == tokens->end || *tokens->at == '\n' || *tokens->at == '\r';
}

static void skip_character(struct tokens *tokens)
{
    bool is_escaped = accept(tokens, "\\");
    if (!(is_escaped && accept(tokens, "\r\n")) && tokens->at < tokens->end)
        tokens->at++;
}

/* Says whether a line ended on the way. */
static bool skip_space(struct tokens *tokens)
{
    for (bool saw_line = false;;) {
        if (accept(tokens, "//") || (tokens->last.kind == TOKEN_END && accept(tokens, "#!"))) {
            while (!is_at_line_end(tokens))
                tokens->at++;
        } else if (accept(tokens, "/*")) {
            while (tokens->at < tokens->end && !accept(tokens, "*/"))
                tokens->at++;
        } else if (tokens->at < tokens->end && isspace((unsigned char)*tokens->at)) {
            saw_line |= is_at_line_end(tokens);
            tokens->at++;
        } else {
            return saw_line;
        }
    }
}

static void skip_quoted(struct tokens *tokens, const char *quote)
{
    while (!is_at_line_end(tokens) && !accept(tokens, quote)) {
        if (quote[0] == '/' && accept(tokens, "["))
            skip_quoted(tokens, "]");
        else
            skip_character(tokens);
    }
}

/* Goes to the end of a template, or into its next "${", which counts as a mark. */
static enum token_kind skip_template(struct tokens *tokens)
{
    while (tokens->at < tokens->end && !accept(tokens, "`")) {
        if (accept(tokens, "${")) {
            tokens->is_in_template[tokens->depth++] = true;
            return TOKEN_MARK;
        }
        skip_character(tokens);
    }
    return TOKEN_LITERAL;
}

static bool is_word_character(const struct tokens *tokens)
{
    unsigned char c = tokens->at < tokens->end ? (unsigned char)*tokens->at : 0;
    return isalnum(c) || c == '_' || c == '$' || c >= 0x80;
}

/* After a value, a slash divides. */
static bool may_be_regex(const struct tokens *tokens)
{
    const struct lexeme *last = &tokens->last;
    if (last->kind == TOKEN_WORD)
        return token_is_among(last, "return typeof case in of void delete throw else await yield ");
    return last->kind != TOKEN_LITERAL && !token_is_among(last, ") ] + - ");
}

static enum token_kind skip_mark(struct tokens *tokens)
{
    if (accept(tokens, "=>") || accept(tokens, "..."))
        return TOKEN_MARK;
    char mark = *tokens->at++;
    if (mark == '(' || mark == '[' || mark == '{')
        tokens->is_in_template[tokens->depth++] = false;
    else if ((mark == ')' || mark == ']' || mark == '}') && tokens->depth > 0 &&
             tokens->is_in_template[--tokens->depth])
        return skip_template(tokens);
    return TOKEN_MARK;
}

static enum token_kind skip_token(struct tokens *tokens)
{
    if (tokens->at == tokens->end || tokens->depth == TOKENS_MAX_DEPTH)
        return TOKEN_END;
    if (is_word_character(tokens)) {
        while (is_word_character(tokens))
            tokens->at++;
        return TOKEN_WORD;
    }
    if (!tokens->is_javascript && accept(tokens, "\"\"\"")) {
        while (tokens->at < tokens->end && !accept(tokens, "\"\"\""))
            skip_character(tokens);
        return TOKEN_LITERAL;
    }
    if (tokens->is_javascript && accept(tokens, "`"))
        return skip_template(tokens);
    const char quote[] = {*tokens->at, '\0'};
    if (quote[0] != '"' && quote[0] != '\'' &&
        !(quote[0] == '/' && tokens->is_javascript && may_be_regex(tokens)))
        return skip_mark(tokens);
    tokens->at++;
    skip_quoted(tokens, quote);
    return TOKEN_LITERAL;
}

struct lexeme tokens_next(struct tokens *tokens)
{
    struct lexeme token = {.follows_line = skip_space(tokens), .depth = tokens->depth};
    token.text = tokens->at;
    token.kind = skip_token(tokens);
    token.length = (size_t)(tokens->at - token.text);
    token.depth = MIN(token.depth, tokens->depth);
    return tokens->last = token;
}
