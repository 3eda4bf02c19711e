/* mayfly gc */
#include "mayfly/command/options.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/image/store.h"
#include "mayfly/isolation/isolation.h"
#include "mayfly/policy/approval.h"
#include "mayfly/run/lasting.h"

static int gc(const struct invocation *invocation)
{
    struct error error;
    int status = options_read(invocation, &(struct option_group){0}, NULL, &error);
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    unsigned removed =
        store_collect_garbage(&invocation->places) + lasting_collect_garbage(&invocation->places);
    removed += approval_collect_garbage(&invocation->places);
    for (const struct isolation *const *level = isolation_levels; *level; level++)
        if (!(*level)->base)
            removed += (*level)->collect_garbage(&invocation->places);
    if (removed > 0)
        say("removed %u leftover%s", removed, removed == 1 ? "" : "s");
    return 0;
}

const struct command gc_command = {
    .name = "gc",
    .summary = "Remove old templates, and whatever killed runs left behind",
    .usage = "",
    .example = "  mayfly gc\n",
    .run = gc,
};
