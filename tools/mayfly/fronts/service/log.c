#include "mayfly/fronts/service/log.h"

#include <string.h>
#include <time.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

json_t *json_time(int64_t ns)
{
    time_t seconds = ns / NS_PER_SECOND;
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    return json_sprintf("%s.%03dZ", text, (int)(ns % NS_PER_SECOND / NS_PER_MS));
}

json_t *json_time_or_null(int64_t ns_or_0)
{
    return ns_or_0 ? json_time(ns_or_0) : json_null();
}

void log_event(const char *level, const char *event, json_t *details)
{
    json_auto_t *record =
        json_pack("{so ss ss}", "time", json_time(realtime_ns()), "level", level, "event", event);
    if (details)
        json_object_update_new(record, details);
    CLEANUP(bytes_free) struct bytes line = {0};
    if (json_append(&line, record) == 0 && bytes_append_text(&line, "\n") == 0)
        write_all(STDERR_FILENO, line.data, line.size);
}

void log_failure(const char *event, const char *message)
{
    struct error safe;
    text_escape(safe.text, sizeof safe.text, message, strlen(message));
    log_event("error", event, json_pack("{ss}", "message", safe.text));
}
