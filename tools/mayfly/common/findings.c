#include "mayfly/common/findings.h"

#include <stdarg.h>
#include <stdio.h>

bool findings_add(struct findings *findings, const char *name, bool ok, const char *format, ...)
{
    if (findings->count == MAX_FINDINGS)
        return ok;
    struct finding *finding = &findings->items[findings->count++];
    finding->ok = ok;
    snprintf(finding->name, sizeof finding->name, "%s", name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->detail, sizeof finding->detail, format, arguments);
    va_end(arguments);
    return ok;
}

void findings_set_time(struct findings *findings, int64_t wall_ns)
{
    findings->items[findings->count - 1].wall_ns = wall_ns;
}
