#include "mayfly/fronts/service/problem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"

#define PROBLEM_ENTRY(name, code, status) {code, status},
static const struct {
    const char *code;
    unsigned status;
} kinds[] = {FOR_EACH_PROBLEM(PROBLEM_ENTRY)};

int problem_set(struct problem *problem, enum problem_kind kind, const char *format, ...)
{
    struct error words; /* the arguments may point into the problem */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words.text, sizeof words.text, format, arguments);
    va_end(arguments);
    *problem = (struct problem){.kind = kind, .words = words};
    return -EINVAL;
}

int problem_blame(struct problem *problem, enum problem_kind kind, int status)
{
    if (status < 0)
        problem->kind = kind;
    return status;
}

struct error problem_message(const struct problem *problem)
{
    const char *words =
        problem->words.text[0] ? problem->words.text : "the service ran out of memory";
    struct error safe;
    text_escape(safe.text, sizeof safe.text, words, strlen(words));
    return safe;
}

const char *problem_code(enum problem_kind kind)
{
    return kinds[kind].code;
}

unsigned problem_status(enum problem_kind kind)
{
    return kinds[kind].status;
}
