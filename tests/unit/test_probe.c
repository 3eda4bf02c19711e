/* What the probe of the host runs, and what it makes of each verdict. */
#include <errno.h>
#include <string.h>

#include "mayfly/run/probe.h"
#include "mayfly/run/run.h"
#include "tests/unit/unit.h"

static enum verdict next_verdict;
static bool next_is_held, next_is_unaudited;
static int withdrawals;
static struct job seen;

void job_run(const struct job *job, const struct job_front *front, struct result *result)
{
    assert_string_equal(job->command.items[0], "true");
    seen = *job;
    front->hold->pending = next_is_held;
    result->unaudited = next_is_unaudited;
    result_fail(result, next_verdict, "the cause");
}

int approval_withdraw(const struct places *places, const char *id, struct error *error)
{
    (void)places, (void)id, (void)error;
    withdrawals++;
    return 0;
}

void approval_owner_close(struct approval_owner *owner)
{
    (void)owner;
}

static int probe(enum verdict verdict, const struct job *defaults, struct error *error)
{
    next_verdict = verdict;
    return probe_host(defaults, &(struct job_front){.cancel_fd = -1}, error);
}

TEST(only_an_error_or_a_crash_is_the_hosts_fault)
{
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        struct error error = {""};
        bool is_fault = verdict == VERDICT_ERROR || verdict == VERDICT_CRASHED;
        assert_int_equal(probe(verdict, &(struct job){0}, &error), is_fault ? -EIO
                                                                   : verdict == VERDICT_CANCELLED
                                                                       ? -ECANCELED
                                                                       : 0);
        assert_string_equal(error.text, is_fault ? "the cause" : "");
    }
}

TEST(it_takes_the_shape_of_the_defaults_and_no_files_or_network)
{
    char image[] = "mine";
    const struct job defaults = {
        .image = image, .limits.cpus = 2, .inputs.count = 1, .allow.count = 1};
    probe(VERDICT_OK, &defaults, &(struct error){""});
    assert_string_equal(seen.image, "mine");
    assert_int_equal(seen.limits.cpus, 2);
    assert_int_equal(seen.inputs.count + seen.allow.count, 0);
}

TEST(a_probe_that_is_held_leaves_no_request)
{
    next_is_held = true;
    assert_int_equal(probe(VERDICT_DENIED, &(struct job){0}, &(struct error){""}), 0);
    next_is_held = false;
    assert_int_equal(withdrawals, 1);
}

TEST(a_probe_whose_end_is_not_recorded_finds_a_fault)
{
    next_is_unaudited = true;
    assert_int_equal(probe(VERDICT_OK, &(struct job){0}, &(struct error){""}), -EIO);
    next_is_unaudited = false;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_error_or_a_crash_is_the_hosts_fault),
        cmocka_unit_test(it_takes_the_shape_of_the_defaults_and_no_files_or_network),
        cmocka_unit_test(a_probe_that_is_held_leaves_no_request),
        cmocka_unit_test(a_probe_whose_end_is_not_recorded_finds_a_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
