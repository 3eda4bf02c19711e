#include "mayfly/command/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/job/result.h"

void say(const char *format, ...)
{
    char raw[2048], safe[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_escape(safe, sizeof safe, raw, strlen(raw));
    fprintf(stderr, "mayfly: %s\n", safe);
}

void say_held(const char *id, const char *why)
{
    say("%s; waiting for `mayfly approve %s` or `mayfly deny %s`", why, id, id);
}

int give_up(const struct error *error)
{
    say("%s", error->text);
    return EXIT_CODE_MAYFLY;
}
