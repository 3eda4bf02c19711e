/* The rule by which a batch and the service share their slots. */
#include "mayfly/run/fair_share.h"
#include "tests/unit/unit.h"

static int serve_next(struct share *shares, int count, uint64_t *turns)
{
    int chosen = 0;
    for (int i = 1; i < count; i++)
        if (share_precedes(&shares[i], &shares[chosen]))
            chosen = i;
    share_take_turn(&shares[chosen], turns);
    return chosen;
}

TEST(equals_take_turns_in_the_order_that_they_joined)
{
    uint64_t turns = 0;
    struct share shares[] = {share_join(turns), share_join(turns), share_join(turns)};
    for (int i = 0; i < 9; i++)
        assert_int_equal(serve_next(shares, 3, &turns), i % 3);
}

TEST(fewer_running_jobs_come_before_a_longer_wait)
{
    uint64_t turns = 0;
    struct share shares[] = {share_join(turns), share_join(turns)};
    shares[0].running = 1;
    for (int i = 0; i < 3; i++)
        assert_int_equal(serve_next(shares, 2, &turns), 1);
}

TEST(a_newcomer_passes_only_the_tenant_that_was_served_last)
{
    uint64_t turns = 0;
    struct share shares[3] = {share_join(turns), share_join(turns)};
    for (int i = 0; i < 4; i++)
        serve_next(shares, 2, &turns);
    shares[2] = share_join(turns);
    assert_int_equal(serve_next(shares, 3, &turns), 0);
    assert_int_equal(serve_next(shares, 3, &turns), 2);
    assert_int_equal(serve_next(shares, 3, &turns), 1);
}

TEST(a_stream_of_newcomers_starves_nobody)
{
    uint64_t turns = 0;
    struct share shares[2] = {share_join(turns)};
    int served = 0;
    for (int i = 0; i < 100; i++) {
        shares[1] = share_join(turns);
        served += serve_next(shares, 2, &turns) == 0;
    }
    assert_int_equal(served, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equals_take_turns_in_the_order_that_they_joined),
        cmocka_unit_test(fewer_running_jobs_come_before_a_longer_wait),
        cmocka_unit_test(a_newcomer_passes_only_the_tenant_that_was_served_last),
        cmocka_unit_test(a_stream_of_newcomers_starves_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
