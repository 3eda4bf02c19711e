/* Races between the host's stop and the job's own end, which a real guest cannot be made to hit. */
#include "mayfly/agent/ending.h"
#include "tests/unit/unit.h"

static const struct limits limits = {.timeout_ns = 1000, .cpu_time_ns = 500};

static enum verdict verdict_of(struct task_ending ending)
{
    struct result result = {0};
    ending_judge(&ending, &limits, &(struct streams){0}, &result);
    return result.verdict;
}

static struct task_ending success_after(int64_t wall_ns)
{
    return (struct task_ending){.reported = true,
                                .report = {.cause = EXIT_EXITED, .wall_ns = wall_ns}};
}

TEST(success_reported_after_the_deadline_is_a_timeout)
{
    struct task_ending ending = success_after(10);
    assert_int_equal(verdict_of(ending), VERDICT_OK);
    ending.stop = STOP_TIMEOUT;
    assert_int_equal(verdict_of(ending), VERDICT_TIMEOUT);
}

TEST(a_slow_reader_does_not_time_out_a_finished_job)
{
    struct task_ending ending = success_after(10);
    ending.stop = STOP_TIMEOUT;
    ending.caller_was_behind = true;
    assert_int_equal(verdict_of(ending), VERDICT_OK);
    ending.report.cause = EXIT_KILLED;
    assert_int_equal(verdict_of(ending), VERDICT_TIMEOUT);
}

TEST(a_job_that_ended_past_a_limit_is_not_ok)
{
    assert_int_equal(verdict_of(success_after(1001)), VERDICT_TIMEOUT);
    struct task_ending ending = success_after(900);
    ending.report.cpu_ns = 501;
    assert_int_equal(verdict_of(ending), VERDICT_CPU_LIMIT);
}

TEST(silence_is_never_a_success)
{
    assert_int_equal(verdict_of((struct task_ending){0}), VERDICT_ERROR);
    assert_int_equal(verdict_of((struct task_ending){.stop = STOP_TIMEOUT}), VERDICT_TIMEOUT);
    assert_int_equal(verdict_of((struct task_ending){.stop = STOP_CANCELLED}), VERDICT_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(success_reported_after_the_deadline_is_a_timeout),
        cmocka_unit_test(a_slow_reader_does_not_time_out_a_finished_job),
        cmocka_unit_test(a_job_that_ended_past_a_limit_is_not_ok),
        cmocka_unit_test(silence_is_never_a_success),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
