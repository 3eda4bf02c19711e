#include "mayfly/fronts/report/cause.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

/* Room for the 1,024 frames that Java prints after an exception's name. */
#define SEARCHED_BYTES (256 << 10)
#define MAX_MATCH_STEPS 200000

enum cause_source {
    FROM_STDERR,   /* the last match near its end */
    FROM_STDOUT,   /* likewise */
    FROM_COMPILER, /* the first match near the start of stderr */
};

/* The first rule that matches names the cause: `prefix`, then the pattern's group if it is set.
 * Each pattern is tried at the start of a line. */
static const struct cause_rule {
    enum cause_source source;
    const char *prefix;
    const char *pattern;
} rules[] = {
    /* Python. A SyntaxError has frames but no heading, and a group has a margin. */
    {FROM_STDERR, "",
     "(?|  File \".*\\n(?:[ \\t].*\\n)*+(*SKIP)|  \\|   File \".*\\n(?:  \\|  .*\\n)*+(*SKIP)"
     "  \\| )([^\\s:]++)(?=:|$)"},
    /* Java */
    {FROM_STDERR, "", "Exception in thread \".*?\" ([\\w.$]+)"},
    /* Go */
    {FROM_STDERR, "panic: ", "panic: runtime error: ([a-z]+(?: [a-z]+)*+)"},
    {FROM_STDERR, "panic", "panic: "},
    {FROM_STDERR, "fatal error: ", "fatal error: ([a-z]+(?: [a-z]+)*+)"},
    /* Rust, which before 1.73 quoted the message on the same line */
    {FROM_STDERR, "panic: ",
     "thread '.*? panicked at (?:'|.*+\\n)(index out of bounds|attempt to [a-z ]+|assertion"
     "|called `\\w+::\\w+\\(\\)` on an? `\\w+` value)"},
    {FROM_STDERR, "panic", "thread '.*? panicked at (?:.*:\\n)?"},
    {FROM_STDERR, "stack overflow", "thread '.* has overflowed its stack"},
    /* C++ and C */
    {FROM_STDERR, "", "terminate called after throwing an instance of '(.+)'"},
    {FROM_STDERR, "assertion failed", "\\S+: \\S+:\\d+: .*?: Assertion "},
    /* JavaScript, and whatever else prints an exception's name before its message */
    {FROM_STDERR, "JavaScript heap out of memory", "FATAL ERROR: .*heap out of memory"},
    {FROM_STDERR, "", "([\\w.$]*(?:Error|Exception))(?: \\[\\w+\\])?(?=:|$)"},
    {FROM_STDERR, "", "([A-Z][\\w$]*+)(?: \\[\\w+\\])?(?::.*+)?\\n    at "},
    {FROM_STDERR, "uncaught value", ".*+(?=\\n\\(Use `node --trace-uncaught)"},
    /* The shells */
    {FROM_STDERR, "command not found", "\\S+: (?:line )?\\d+: .*: (?:command )?not found$"},
    /* pytest */
    {FROM_STDOUT, "", "E   +([\\w.]*(?:Error|Exception))(?=:|$)"},
    {FROM_STDOUT, "", "\\S+\\.py:\\d+: ([A-Z]\\w*)$"},
    /* The linker, rustc, gcc and javac, and then Go, which does not say "error" */
    {FROM_COMPILER, "undefined reference", "\\S+: undefined reference to "},
    {FROM_COMPILER, "", "(?:\\S+: )?(?:fatal )?error(?:\\[E\\d+\\])?: (?:\\S+\\.h\\w*: )?(.+)"},
    {FROM_COMPILER, "", "\\S+\\.go:\\d+:\\d+: (.+)"},
};

struct cause_finder {
    pcre2_code *patterns[ARRAY_LENGTH(rules)];
    pcre2_match_data *match;
    pcre2_match_context *limits;
};

int cause_finder_open(struct cause_finder **finder, struct error *error)
{
    CLEANUP(cause_finder_close) struct cause_finder *made = calloc(1, sizeof *made);
    if (!made || !(made->match = pcre2_match_data_create(2, NULL)) ||
        !(made->limits = pcre2_match_context_create(NULL)))
        return fail(error, ENOMEM, "out of memory");
    pcre2_set_match_limit(made->limits, MAX_MATCH_STEPS);
    for (size_t i = 0; i < ARRAY_LENGTH(rules); i++) {
        char pattern[256];
        snprintf(pattern, sizeof pattern, "(*LF)^%s", rules[i].pattern);
        int code;
        size_t offset;
        made->patterns[i] = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                          PCRE2_MULTILINE, &code, &offset, NULL);
        if (!made->patterns[i])
            return fail(error, ENOMEM, "cannot compile the pattern %s", pattern);
    }
    *finder = TAKE(made);
    return 0;
}

void cause_finder_close(struct cause_finder **finder)
{
    if (!*finder)
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
        pcre2_code_free((*finder)->patterns[i]);
    pcre2_match_data_free((*finder)->match);
    pcre2_match_context_free((*finder)->limits);
    free(TAKE(*finder));
}

/* The length of the quotation that `text` begins with, if that holds a name or a number. */
static size_t quoted_name_length(const char *text)
{
    static const char *const marks[][2] = {{"'", "'"}, {"`", "`"}, {"\"", "\""}, {"‘", "’"}};
    for (size_t i = 0; i < ARRAY_LENGTH(marks); i++) {
        if (strncmp(text, marks[i][0], strlen(marks[i][0])) != 0)
            continue;
        const char *inside = text + strlen(marks[i][0]), *end = strstr(inside, marks[i][1]);
        if (end && (isalnum((uint8_t)*inside) || *inside == '_' || *inside == '&'))
            return (size_t)(end - text) + strlen(marks[i][1]);
    }
    return 0;
}

/* Leaves what a compiler says of every such mistake, without this program's names or any hints. */
static void generalize(char *message)
{
    static const char *const endings[] = {": ", "; ", " (", " [", " {"};
    char *to = message;
    for (const char *from = message; *from;) {
        for (size_t i = 0; i < ARRAY_LENGTH(endings); i++)
            if (strncmp(from, endings[i], strlen(endings[i])) == 0)
                from = "";
        size_t quoted = quoted_name_length(from);
        if (quoted) /* which is no shorter than what replaces it */
            to = mempcpy(to, "…", strlen("…"));
        else if (*from)
            *to++ = *from++;
        from += quoted;
    }
    *to = '\0';
}

static void take_line(struct failure_cause *cause, struct bytes text, size_t at)
{
    const char *before = memrchr(text.data, '\n', at);
    const char *start = before ? before + 1 : text.data;
    const char *end = memchr(text.data + at, '\n', text.size - at) ?: text.data + text.size;
    text_escape(cause->detail, sizeof cause->detail, start, (size_t)(end - start));
}

static bool apply_rule(struct cause_finder *finder, size_t index, const struct sample *sample,
                       struct failure_cause *cause)
{
    const struct cause_rule *rule = &rules[index];
    bool is_compiler = rule->source == FROM_COMPILER;
    if (is_compiler != (sample->verdict == VERDICT_COMPILE_ERROR))
        return false;
    struct bytes text =
        sample_text(sample, rule->source == FROM_STDOUT ? SAMPLE_STDOUT : SAMPLE_STDERR);
    if (is_compiler)
        text.size = MIN(text.size, SEARCHED_BYTES);
    const size_t *found = pcre2_get_ovector_pointer(finder->match);
    size_t start = SIZE_MAX, end = 0;
    for (size_t at = text.size - MIN(text.size, SEARCHED_BYTES); at < text.size;) {
        int groups = pcre2_match(finder->patterns[index], (PCRE2_SPTR)text.data, text.size, at,
                                 PCRE2_NOTEMPTY, finder->match, finder->limits);
        if (groups < 1)
            break;
        start = found[groups > 1 ? 2 : 1];
        end = found[groups > 1 ? 3 : 1];
        at = is_compiler ? text.size : found[1];
    }
    if (start == SIZE_MAX)
        return false;
    char name[sizeof cause->detail];
    text_escape(name, sizeof name, text.data + start, end - start);
    if (is_compiler)
        generalize(name);
    char *rest = stpcpy(cause->name, rule->prefix);
    text_escape(rest, sizeof cause->name - strlen(rule->prefix), name, strlen(name));
    take_line(cause, text, start);
    return true;
}

static void name_by_status(const struct sample *sample, struct failure_cause *cause)
{
    int signal = (int)MIN(sample_number(sample, SAMPLE_SIGNAL), INT_MAX);
    double code = sample_number(sample, SAMPLE_EXIT_CODE);
    if (signal && sigabbrev_np(signal))
        snprintf(cause->name, sizeof cause->name, "SIG%s", sigabbrev_np(signal));
    else if (signal)
        snprintf(cause->name, sizeof cause->name, "signal %d", signal);
    else if (code > 0)
        snprintf(cause->name, sizeof cause->name, "exit code %.0f", code);

    struct bytes said = sample_text(sample, SAMPLE_STDERR);
    while (said.size > 0 && isspace((uint8_t)said.data[said.size - 1]))
        said.size--;
    if (said.size > 0)
        take_line(cause, said, said.size);
}

void cause_find(struct cause_finder *finder, const struct sample *sample,
                struct failure_cause *cause)
{
    struct bytes message = sample_text(sample, SAMPLE_MESSAGE);
    cause->name[0] = '\0';
    text_escape(cause->detail, sizeof cause->detail, message.data, message.size);
    bool has_status = sample->verdict == VERDICT_FAILED || sample->verdict == VERDICT_SIGNALED;
    if (!has_status && sample->verdict != VERDICT_COMPILE_ERROR)
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
        if (apply_rule(finder, i, sample, cause))
            return;
    if (has_status)
        name_by_status(sample, cause);
}
