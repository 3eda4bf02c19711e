/* The memory that a job reserves, a front's ceilings, and the paths that `read_only` leaves. */
#include <string.h>

#include "mayfly/policy/bounds.h"
#include "mayfly/policy/read_only.h"
#include "mayfly/run/admission.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static char everyone[] = OTHER_TENANTS, policy_path[] = "policy.json";

static struct policy policy_of(enum policy_layer layer, struct ceilings *ceilings)
{
    struct policy policy = {0};
    ceilings->tenant = everyone;
    policy.files[layer] =
        (struct policy_file){.path = policy_path, .tenants = ceilings, .tenant_count = 1};
    return policy;
}

static uint64_t reserved(enum operation operation, const char *lang, uint64_t asked, uint64_t max)
{
    char code[] = "";
    const struct job job = {.code.data = code, .lang = (char *)lang, .limits.memory_bytes = asked};
    struct ceilings ceilings = {.max.memory_bytes = max};
    const struct policy policy = policy_of(POLICY_USER, &ceilings);
    return admission_foresee_memory(operation, &job, &(struct places){0}, &policy);
}

TEST(a_job_with_no_compiler_reserves_its_own_limit)
{
    assert_int_equal(reserved(OPERATION_RUN, "python", 16 * MIB, 2 * GIB), 16 * MIB);
    assert_int_equal(reserved(OPERATION_RUN, "python", 0, 0), 2 * GIB);
    assert_int_equal(reserved(OPERATION_RUN, "python", 0, 64 * MIB), 64 * MIB);
}

TEST(a_compiled_job_reserves_the_larger_of_its_two_limits)
{
    assert_int_equal(reserved(OPERATION_RUN, "c", 16 * MIB, 0), GIB);
    assert_int_equal(reserved(OPERATION_RUN, "c", 4 * GIB, 0), 4 * GIB);
    assert_int_equal(reserved(OPERATION_RUN, "c", 16 * MIB, 256 * MIB), 256 * MIB);
}

TEST(a_job_that_cannot_be_planned_still_reserves_its_limit)
{
    assert_int_equal(reserved(OPERATION_RUN, "klingon", 16 * MIB, 0), 16 * MIB);
}

TEST(work_in_a_lasting_sandbox_reserves_nothing)
{
    assert_int_equal(reserved(OPERATION_EXEC, "c", 16 * MIB, 0), 0);
}

TEST(a_front_refuses_what_is_asked_for_and_lowers_what_is_inherited)
{
    const struct limits max = {.output_bytes = MIB, .memory_bytes = GIB};
    struct plan plan = {.task.limits = {.output_bytes = GIB, .memory_bytes = GIB}};
    struct result result = {0};
    assert_true(front_admit(&max, &(struct job){.limits.output_bytes = GIB}, &plan, &result) < 0);
    assert_int_equal(result.verdict, VERDICT_INVALID);
    assert_string_equal(result.message.text, "\"max_output\": this server allows at most 1M");
    assert_int_equal(front_admit(&max, &(struct job){0}, &plan, &result), 0);
    assert_int_equal(plan.task.limits.output_bytes, MIB);

    plan.task.limits.memory_bytes = 2 * GIB;
    assert_true(front_admit(&max, &(struct job){0}, &plan, &result) < 0);
    assert_string_equal(result.message.text, "\"memory\": this server allows at most 1G");
}

static bool may_write(enum policy_layer layer, const char *path, bool is_default)
{
    struct ceilings ceilings = {.max.read_only = true};
    const struct policy policy = policy_of(layer, &ceilings);
    struct listed_file file = {.path = (char *)path, .is_default = is_default};
    AUTO_FREE struct listed_file *confined = NULL;
    struct result result = {0};
    return read_only_confine(&policy, false, &(struct job){.inputs = {&file, 1}}, &confined,
                             &result) == 0;
}

TEST(read_only_leaves_only_the_job_folder_and_tmp)
{
    const char *const inside[] = {"/job", "/job/a", "//tmp/a/b", "/./job/..a", "/job/a../..."};
    const char *const outside[] = {"/",         "/.",      "/etc/passwd",   "/jobs/a",
                                   "/jo",       "/job/..", "/tmp/../etc/a", "/../job/a",
                                   "/etc/job/a"};
    for (size_t i = 0; i < ARRAY_LENGTH(inside); i++)
        assert_true(may_write(POLICY_USER, inside[i], false));
    for (size_t i = 0; i < ARRAY_LENGTH(outside); i++)
        assert_false(may_write(POLICY_USER, outside[i], false));
}

TEST(only_the_systems_policy_binds_the_files_of_a_fronts_owner)
{
    assert_true(may_write(POLICY_USER, "/data", true));
    assert_false(may_write(POLICY_SYSTEM, "/data", true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_with_no_compiler_reserves_its_own_limit),
        cmocka_unit_test(a_compiled_job_reserves_the_larger_of_its_two_limits),
        cmocka_unit_test(a_job_that_cannot_be_planned_still_reserves_its_limit),
        cmocka_unit_test(work_in_a_lasting_sandbox_reserves_nothing),
        cmocka_unit_test(a_front_refuses_what_is_asked_for_and_lowers_what_is_inherited),
        cmocka_unit_test(read_only_leaves_only_the_job_folder_and_tmp),
        cmocka_unit_test(only_the_systems_policy_binds_the_files_of_a_fronts_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
