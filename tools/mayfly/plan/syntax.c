#include "mayfly/plan/syntax.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/plan/tokens.h"
#include "vmm/base/cleanup.h"

/* For each depth of brackets: whether the code there may be that of an async function. A doubt
 * counts as yes, so that a script never becomes a module by mistake. */
struct async_scope {
    bool is_inherited;
    bool is_declared; /* by an `async` in the present statement or argument */
    bool is_body; /* this bracket may hold a function's body, which ends the `async` before it */
};

static bool is_async(const struct async_scope *scope)
{
    return scope->is_inherited || scope->is_declared;
}

static void follow_scopes(struct async_scope *scopes, const struct lexeme *before,
                          const struct lexeme *token, unsigned depth_after)
{
    struct async_scope *scope = &scopes[token->depth];
    bool starts_statement =
        token->follows_line && token->kind == TOKEN_WORD && token_is(before, ")");
    if (token_is_among(token, "; , ") || starts_statement ||
        (token_is(token, "}") && scope[1].is_body))
        scope->is_declared = false;
    scope->is_declared |= token_is(token, "async");
    if (depth_after > token->depth)
        scope[1] = (struct async_scope){
            .is_inherited = is_async(scope),
            .is_body = token_is(token, "{") && token_is_among(before, ") => "),
        };
}

/* A script may use `await` as a name: to call it or to assign to it, but not before a value. */
static bool is_module_syntax(const struct lexeme *before, const struct lexeme *token,
                             const struct lexeme *next, const struct async_scope *scope)
{
    if (token_is_among(before, ". # "))
        return false;
    if (token_is(token, "import"))
        return token_is(next, ".") || (token->depth == 0 && !token_is(next, "("));
    if (token_is(token, "export"))
        return token->depth == 0;
    if (!token_is(token, "await") || is_async(scope))
        return false;
    return token_is(before, "for") ||
           (!next->follows_line && (next->kind == TOKEN_WORD || next->kind == TOKEN_LITERAL) &&
            !token_is_among(next, "in of instanceof "));
}

/* `await (a)` and `await [a]` are the operator only if no variable or function has that name. */
struct await_doubts {
    bool is_used, is_named;
};

static void note_doubts(struct await_doubts *doubts, const struct lexeme *before,
                        const struct lexeme *token, const struct lexeme *next,
                        const struct async_scope *scope)
{
    if (!token_is(token, "await") || token_is_among(before, ". # "))
        return;
    doubts->is_named |= token_is(before, "function") || token_is_among(next, "= => , ; ) ] } ");
    /* Elsewhere within brackets, it may begin a method. */
    doubts->is_used |= !is_async(scope) && token_is_among(next, "( [ ") &&
                       (token->depth == 0 || token_is_among(before, "= ( "));
}

bool javascript_needs_module(const struct bytes *code)
{
    if (!code->data)
        return false;
    struct tokens tokens = {code->data, code->data + code->size, .is_javascript = true};
    struct async_scope scopes[TOKENS_MAX_DEPTH + 1] = {0};
    struct await_doubts doubts = {0};
    struct lexeme before = {0}, token = tokens_next(&tokens);
    while (token.kind != TOKEN_END) {
        follow_scopes(scopes, &before, &token, tokens.depth);
        struct lexeme next = tokens_next(&tokens);
        if (is_module_syntax(&before, &token, &next, &scopes[token.depth]))
            return true;
        note_doubts(&doubts, &before, &token, &next, &scopes[token.depth]);
        before = token;
        token = next;
    }
    return doubts.is_used && !doubts.is_named;
}

/* The classes that are open at the present token, from the outermost. */
struct java_scan {
    struct tokens tokens;
    char package[PATH_MAX / 2];
    struct lexeme open[8];
    unsigned open_count;
    bool is_public; /* the present top-level declaration */
    struct lexeme first, public;
    bool has_main, main_is_public;
};

static void append_token(char *to, size_t capacity, const struct lexeme *token, const char *after)
{
    size_t used = strlen(to);
    snprintf(to + used, capacity - used, "%.*s%s", (int)MIN(token->length, capacity), token->text,
             after);
}

static void read_package(struct java_scan *scan)
{
    scan->package[0] = '\0';
    for (struct lexeme token; (token = tokens_next(&scan->tokens)).kind == TOKEN_WORD;) {
        append_token(scan->package, sizeof scan->package, &token, ".");
        token = tokens_next(&scan->tokens);
        if (!token_is(&token, "."))
            break;
    }
}

static void name_main(const struct java_scan *scan, const struct lexeme *names, unsigned count,
                      struct java_classes *classes)
{
    snprintf(classes->main_class, sizeof classes->main_class, "%s", scan->package);
    for (unsigned i = 0; i < count; i++)
        append_token(classes->main_class, sizeof classes->main_class, &names[i],
                     i + 1 < count ? "$" : "");
}

static void open_class(struct java_scan *scan, const struct lexeme *name)
{
    if (name->depth != scan->open_count || scan->open_count == ARRAY_LENGTH(scan->open))
        return;
    scan->open[scan->open_count++] = *name;
    if (!scan->first.text)
        scan->first = *name;
    if (name->depth == 0 && scan->is_public && !scan->public.text)
        scan->public = *name;
}

static void note_main(struct java_scan *scan, const struct lexeme *method,
                      struct java_classes *classes)
{
    bool is_public = scan->is_public && scan->open_count == 1;
    if (method->depth != scan->open_count || scan->open_count == 0 ||
        (scan->has_main && (scan->main_is_public || !is_public)))
        return;
    scan->has_main = true;
    scan->main_is_public = is_public;
    name_main(scan, scan->open, scan->open_count, classes);
}

void java_find_classes(const struct bytes *code, struct java_classes *classes)
{
    struct java_scan scan = {.tokens = {.at = code->data, .end = code->data + code->size}};
    struct lexeme before = {0};
    for (struct lexeme token; (token = tokens_next(&scan.tokens)).kind != TOKEN_END;
         before = token) {
        if (token.depth == 0 && token_is(&token, "package")) {
            read_package(&scan);
        } else if (token.depth == 0 && token_is(&token, "public")) {
            scan.is_public = true;
        } else if (token.kind == TOKEN_WORD &&
                   token_is_among(&before, "class interface enum record ")) {
            open_class(&scan, &token);
        } else if (token_is(&token, "main") && token_is(&before, "void")) {
            note_main(&scan, &token, classes);
        } else if (token_is(&token, "}") && token.depth < scan.open_count) {
            scan.open_count = token.depth;
            scan.is_public &= token.depth > 0;
        }
    }
    struct lexeme named = scan.public.text ? scan.public
                          : scan.first.text
                              ? scan.first
                              : (struct lexeme){.text = "Main", .length = strlen("Main")};
    if (!scan.has_main)
        name_main(&scan, &named, 1, classes);
    classes->public_class[0] = '\0';
    append_token(classes->public_class, sizeof classes->public_class, &named, "");
}
