#include "mayfly/plan/timeouts.h"

#include <strings.h>
#include <sys/param.h>

#include "mayfly/common/text.h"
#include "mayfly/sandbox/origin.h"
#include "vmm/base/io.h"

#define DEFAULT_IDLE_NS (NS_PER_SECOND * 15 * 60)

static int set_on_idle(void *field, const char *text, struct error *error)
{
    bool pauses = strcasecmp(text, "pause") == 0;
    if (!pauses && strcasecmp(text, "remove") != 0)
        return fail(error, EINVAL, "'%s' is neither pause nor remove", escaped(text).text);
    *(enum idle_action *)field = pauses ? ON_IDLE_PAUSE : ON_IDLE_REMOVE;
    return 0;
}

const struct setting timeouts_settings[] = {
    {"idle-timeout", 0, "idle_timeout", "TIME", "end after so long with no exec (default: 15m)",
     set_duration, offsetof(struct timeouts, idle_ns)},
    {"on-idle", 0, "on_idle", "ACTION",
     "then: remove, or pause until its next use (default: remove)", set_on_idle,
     offsetof(struct timeouts, on_idle)},
    {"lifetime", 0, "lifetime", "TIME", "end after running for so long (default: 24h)",
     set_duration, offsetof(struct timeouts, lifetime_ns)},
    {0},
};

struct timeouts timeouts_for(const struct plan *plan, const struct timeouts *asked)
{
    struct timeouts parents = plan->origin ? plan->origin->record.timeouts : (struct timeouts){0};
    int64_t lifetime_ns = asked->lifetime_ns ?: parents.lifetime_ns ?: USUAL_LIFETIME_NS;
    return (struct timeouts){
        .idle_ns = asked->idle_ns ?: parents.idle_ns ?: DEFAULT_IDLE_NS,
        .lifetime_ns = MIN(lifetime_ns, plan->max_lifetime_ns ?: INT64_MAX),
        .on_idle = asked->on_idle ?: parents.on_idle ?: ON_IDLE_REMOVE,
        .pauses_at_end = asked->pauses_at_end,
        .ends_with_creator = asked->ends_with_creator,
    };
}
