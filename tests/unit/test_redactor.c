/* What takes a secret's value out of a reply. */
#include "tests/unit/unit.h"

#include <string.h>

#include "mayfly/network/intercept/redactor.h"
#include "vmm/base/cleanup.h"

static void feed(struct redactor *redactor, const char *text, size_t size, enum holding holding,
                 struct bytes *out)
{
    assert_true(redactor_run(redactor, text, size, holding, out) >= 0);
}

TEST(the_output_is_the_same_wherever_the_stream_is_cut)
{
    const char *text = "aab aaab abab-long\nabab aa";
    for (enum holding holding = HOLD_BLINDLY; holding <= HOLD_STARTS; holding++)
        for (size_t first = 0; first <= strlen(text); first++)
            for (size_t second = first; second <= strlen(text); second++) {
                CLEANUP(redactor_free) struct redactor redactor = {0};
                CLEANUP(bytes_free) struct bytes out = {0};
                redactor_add(&redactor, "aab", "1");
                redactor_add(&redactor, "abab", "2");
                redactor_add(&redactor, "abab-long", "3");
                feed(&redactor, text, first, holding, &out);
                feed(&redactor, text + first, second - first, holding, &out);
                feed(&redactor, text + second, strlen(text) - second, HOLD_NOTHING, &out);
                assert_string_equal(out.data, "1 a1 3\n2 aa");
            }
}

static void expect_let_go(const char *text, enum holding holding, const char *expected)
{
    CLEANUP(redactor_free) struct redactor redactor = {0};
    CLEANUP(bytes_free) struct bytes out = {0};
    redactor_add(&redactor, "value", "x");
    feed(&redactor, text, strlen(text), holding, &out);
    assert_string_equal(out.data, expected);
}

TEST(what_is_held_at_first_does_not_tell_whether_a_guess_is_right)
{
    expect_let_go("guess: va", HOLD_BLINDLY, "guess");
    expect_let_go("guess: vb", HOLD_BLINDLY, "guess");
    expect_let_go("a line\n", HOLD_BLINDLY, "a line\n");
    expect_let_go("guess: va", HOLD_STARTS, "guess: ");
    expect_let_go("guess: vb", HOLD_STARTS, "guess: vb");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_output_is_the_same_wherever_the_stream_is_cut),
        cmocka_unit_test(what_is_held_at_first_does_not_tell_whether_a_guess_is_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
