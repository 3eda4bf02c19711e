#include "mayfly/policy/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MATCH_LIMIT 10000000
#define DEPTH_LIMIT 200000
#define HEAP_LIMIT_KIB (64 * 1024)

#define BASE_BUDGET_NS (2 * NS_PER_SECOND)
#define BUDGET_NS_PER_BYTE 200

/* PCRE2 leaves these values to callouts. */
#define OUT_OF_TIME PCRE2_ERROR_CALLOUT
#define GIVEN_UP (-1000)

struct pattern {
    pcre2_code *code;
};

static bool speaks_of_characters(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at & 0x80)
            return true;
        if (*at == '\\' && at[1] && *++at && strchr("xpP", *at) && at[1] == '{')
            return true;
    }
    return strstr(text, "(*UTF)") != NULL;
}

static pcre2_code *compile(const char *text, int *failure, PCRE2_SIZE *offset)
{
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    *failure = PCRE2_ERROR_NOMEMORY;
    if (!context)
        return NULL;
    pcre2_set_newline(context, PCRE2_NEWLINE_ANYCRLF);
    /* The match limit starts afresh at each place in the text, and does not count a long scan. Only
     * a callout before each item can bound the whole. */
    uint32_t options = PCRE2_MULTILINE | PCRE2_AUTO_CALLOUT | PCRE2_NEVER_BACKSLASH_C;
    if (speaks_of_characters(text))
        options |= PCRE2_UTF | PCRE2_MATCH_INVALID_UTF;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, options, failure, offset, context);
    pcre2_compile_context_free(context);
    return code;
}

int pattern_compile(struct pattern **compiled, const char *text, struct error *error)
{
    if (!text[0])
        return fail(error, EINVAL, "the pattern is empty: leave it out to hit every job");
    if (strchr(text, '\b'))
        return fail(error, EINVAL, "in JSON, \\b is a backspace: write \\\\b for a word's edge");
    AUTO_FREE struct pattern *pattern = malloc(sizeof *pattern);
    if (!pattern)
        return fail_errno(error, "cannot keep the pattern");
    int failure;
    PCRE2_SIZE offset = 0;
    if (!(pattern->code = compile(text, &failure, &offset))) {
        PCRE2_UCHAR cause[128];
        pcre2_get_error_message(failure, cause, sizeof cause);
        return fail(error, EINVAL, "%s, at offset %zu of the pattern", cause, offset);
    }
    *compiled = TAKE(pattern);
    return 0;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern)
        pcre2_code_free(pattern->code);
    free(pattern);
}

static int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* The budget is processor time, so that a busy host denies no more than an idle one. The coarse
 * clock needs no system call, and keeps the others to one for each of its ticks. */
static int check_budget(pcre2_callout_block *step, void *context)
{
    (void)step;
    struct searcher *searcher = context;
    int64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
    if (now == searcher->checked_at_ns)
        return 0;
    searcher->checked_at_ns = now;
    if (poll(&(struct pollfd){.fd = searcher->cancel_fd, .events = POLLIN}, 1, 0) > 0)
        return GIVEN_UP;
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) > searcher->cpu_deadline_ns ? OUT_OF_TIME : 0;
}

int searcher_open(struct searcher *searcher, uint64_t size, int cancel_fd)
{
    *searcher = (struct searcher){
        .match = pcre2_match_data_create(1, NULL),
        .context = pcre2_match_context_create(NULL),
        .cpu_deadline_ns =
            clock_ns(CLOCK_THREAD_CPUTIME_ID) + BASE_BUDGET_NS + (int64_t)size * BUDGET_NS_PER_BYTE,
        .checked_at_ns = clock_ns(CLOCK_MONOTONIC_COARSE),
        .cancel_fd = cancel_fd,
    };
    if (!searcher->match || !searcher->context)
        return -ENOMEM;
    pcre2_set_match_limit(searcher->context, MATCH_LIMIT);
    pcre2_set_depth_limit(searcher->context, DEPTH_LIMIT);
    pcre2_set_heap_limit(searcher->context, HEAP_LIMIT_KIB);
    pcre2_set_callout(searcher->context, check_budget, searcher);
    return 0;
}

int searcher_find(struct searcher *searcher, const struct pattern *pattern, const char *text,
                  size_t size, struct match *match, struct error *error)
{
    int status = check_budget(NULL, searcher)
                     ?: pcre2_match(pattern->code, (PCRE2_SPTR)(text ?: ""), size, 0, 0,
                                    searcher->match, searcher->context);
    if (status >= 0) {
        const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(searcher->match);
        match->offset = MIN(ends[0], size);
        match->size = MAX(MIN(ends[1], size), match->offset) - match->offset;
        return 1;
    }
    switch (status) {
    case PCRE2_ERROR_NOMATCH:
        return 0;
    case PCRE2_ERROR_NOMEMORY:
        return -ENOMEM;
    case GIVEN_UP:
        return -ECANCELED;
    case OUT_OF_TIME:
        return fail(error, E2BIG, "the filter's time limit exceeded");
    default:
        pcre2_get_error_message(status, (PCRE2_UCHAR *)error->text, sizeof error->text);
        return -E2BIG;
    }
}

void searcher_close(struct searcher *searcher)
{
    pcre2_match_data_free(searcher->match);
    pcre2_match_context_free(searcher->context);
    *searcher = (struct searcher){0};
}
