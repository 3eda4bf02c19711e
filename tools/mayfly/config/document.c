#include "mayfly/config/document.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "vmm/base/cleanup.h"

/* In valid JSON, all that can stand between the start of one key or value and the next. */
#define BETWEEN_TOKENS " \t\r\n,:]}"

static int fail_at(const struct document *document, int line, const char *cause)
{
    return fail(document->error, EINVAL, "%s %s, line %d: %s", document->noun, document->path, line,
                cause);
}

/* By the end of jansson's message, which quotes the token that it stopped at. */
static const struct syntax_mistake {
    const char *pattern, *words;
} syntax_mistakes[] = {
    {"string or '}' expected near '}'", "a comma stands before '}': remove it"},
    {"unexpected token near ']'", "a comma stands before ']': remove it"},
    {"* near '[/#]'", "JSON has no comments: put the text under the key \"comment\""},
    {"* near '@('|\u2018|\u201c|\u201d)'", "JSON takes only straight double quotes"},
    {"string or '}' expected near '[a-zA-Z]*'", "a key must be in double quotes"},
    {"invalid token near '@(True|False|None)'", "JSON writes true, false and null"},
    {"'[]}]' expected near '[\"{[]*'", "a comma is missing before this line's key or value"},
    {"*near end of file", "the file ends too soon: a closing quote or bracket is missing"},
    {"end of file expected*", "more follows the object's closing '}'"},
    {"invalid escape*", "a backslash in a string must be written twice"},
    {"unexpected newline*", "a string does not end on its line: a closing quote is missing"},
};

static int fail_to_parse(const struct document *document, const json_error_t *mistake)
{
    struct error cause;
    const char *near = strstr(mistake->text, " near ");
    if (near && json_error_code(mistake) == json_error_duplicate_key)
        fail(&cause, EINVAL, "duplicate key %s: keep one", near + strlen(" near "));
    else
        fail(&cause, EINVAL, "this is not JSON: %s", mistake->text);
    for (size_t i = 0; i < ARRAY_LENGTH(syntax_mistakes); i++)
        if (fnmatch(syntax_mistakes[i].pattern, mistake->text, FNM_EXTMATCH) == 0)
            return fail_at(document, MAX(mistake->line, 1), syntax_mistakes[i].words);
    return fail_at(document, MAX(mistake->line, 1), cause.text);
}

int document_open(struct document *document, const char *noun, const char *path,
                  const struct bytes *text, struct error *error)
{
    *document = (struct document){.noun = noun, .path = path, .text = text, .error = error};
    if (text->size == 0)
        return fail_at(document, 1, "the file is empty: write {} if it has nothing to say");
    json_error_t mistake;
    document->root = json_loadb(text->data, text->size, JSON_REJECT_DUPLICATES, &mistake);
    if (!document->root)
        return fail_to_parse(document, &mistake);
    if (!json_is_object(document->root))
        return document_fail(document, document->root, NULL, "it must be an object, such as {}");
    return 0;
}

/* Counts the keys and values that come before the wanted one. jansson keeps them in the order of
 * the text, and bounds their depth. */
static bool count_before(json_t *value, const json_t *within, const char *key, size_t *count)
{
    if (value == within && !key)
        return true;
    ++*count;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (count_before(json_array_get(value, i), within, key, count))
            return true;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        if (value == within && key && strcmp(json_object_iter_key(at), key) == 0)
            return true;
        ++*count;
        if (count_before(json_object_iter_value(at), within, key, count))
            return true;
    }
    return false;
}

static const char *skip_token(const char *at)
{
    if (*at == '{' || *at == '[')
        return at + 1;
    if (*at != '"')
        return at + strcspn(at, BETWEEN_TOKENS);
    for (at++; *at != '"'; at++)
        at += *at == '\\';
    return at + 1;
}

static int line_of(const struct document *document, const json_t *within, const char *key)
{
    size_t count = 0;
    if (!count_before(document->root, within, key, &count))
        return key ? line_of(document, within, NULL) : 1;
    const char *text = document->text->data;
    const char *token = text + strspn(text, BETWEEN_TOKENS);
    for (; count > 0; count--) {
        token = skip_token(token);
        token += strspn(token, BETWEEN_TOKENS);
    }
    int line = 1;
    for (const char *at = text; at < token; at++)
        line += *at == '\n';
    return line;
}

int document_fail(const struct document *document, const json_t *within, const char *key,
                  const char *format, ...)
{
    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    return fail_at(document, line_of(document, within, key), cause.text);
}

void document_close(struct document *document)
{
    json_decref(TAKE(document->root));
}
