#include "mayfly/sandbox/cpu_budget.h"

#include <errno.h>
#include <sys/param.h>

#include "mayfly/agent/task.h"

#define CHECK_NS NS_PER_SECOND
#define MAX_SHARES 100

/* Half a year, so that no sum overflows. */
#define MAX_LIMIT_NS (NS_PER_SECOND * 183 * 24 * 3600)

static int64_t share_of_one(const struct cpu_budget *budget)
{
    return CPU_BACKSTOP_NS(MIN(budget->limit_ns, MAX_LIMIT_NS));
}

/* A level that cannot measure leaves it all to the agent. */
static void take_reading(struct cpu_budget *budget, const struct sandbox *sandbox)
{
    int64_t used_ns = sandbox->level->cpu_ns(sandbox), now = monotonic_ns();
    if (used_ns < 0)
        return;
    int64_t idle_ns = (now - budget->checked_ns) / 100 * sandbox->level->idle_cpu_percent;
    if (budget->checked_ns)
        budget->left_ns -= MAX(used_ns - budget->used_ns - idle_ns, 0);
    budget->used_ns = used_ns;
    budget->checked_ns = now;
}

void cpu_budget_grant(struct cpu_budget *budget, const struct sandbox *sandbox, size_t calls,
                      bool detaches)
{
    if (!budget->limit_ns) {
        *budget = (struct cpu_budget){0};
        return;
    }
    take_reading(budget, sandbox);
    /* Other calls that have ended leave nothing to be saved up. */
    int64_t share_ns = share_of_one(budget), left_ns = MAX(budget->left_ns, 0);
    int64_t most_ns = MAX_SHARES * share_ns;
    int64_t others = (int64_t)MIN(calls - 1, MAX_SHARES);
    budget->saved_ns = MIN(budget->saved_ns, left_ns);
    budget->left_ns = MIN(left_ns, MIN(others * share_ns + budget->saved_ns, most_ns)) + share_ns;
    budget->saved_ns = MIN(budget->saved_ns + (detaches ? share_ns : 0), most_ns);
}

void cpu_budget_forgive(struct cpu_budget *budget)
{
    budget->checked_ns = 0;
}

int64_t cpu_budget_check(struct cpu_budget *budget, const struct sandbox *sandbox)
{
    if (!budget->limit_ns)
        return INT64_MAX;
    int64_t wait_ns = budget->checked_ns + CHECK_NS - monotonic_ns();
    if (budget->checked_ns && wait_ns > 0)
        return wait_ns;
    take_reading(budget, sandbox);
    return budget->left_ns < 0 ? -EDQUOT : CHECK_NS;
}
