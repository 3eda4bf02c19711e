#include "mayfly/agent/task.h"
#include "mayfly/sandbox/cpu_budget.h"
#include "tests/unit/unit.h"

#define SHARE_NS CPU_BACKSTOP_NS(NS_PER_SECOND)

static int64_t nothing_used(const struct sandbox *sandbox)
{
    (void)sandbox;
    return 0;
}

static int64_t shares_after(int calls, bool detach)
{
    const struct sandbox sandbox = {.level = &(struct isolation){.cpu_ns = nothing_used}};
    struct cpu_budget budget = {.limit_ns = NS_PER_SECOND};
    while (calls-- > 0)
        cpu_budget_grant(&budget, &sandbox, 1, detach);
    cpu_budget_grant(&budget, &sandbox, 1, false);
    return budget.left_ns / SHARE_NS;
}

static void only_detached_jobs_keep_their_shares(void **state)
{
    (void)state;
    assert_int_equal(shares_after(12, false), 1);
    assert_int_equal(shares_after(12, true), 13);
    assert_int_equal(shares_after(500, true), 101);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_detached_jobs_keep_their_shares)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
