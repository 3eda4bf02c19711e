/* What takes a secret's value out of a reply. */
#include "tests/unit/unit.h"

#include <string.h>

#include "mayfly/network/intercept/websocket.h"
#include "vmm/base/cleanup.h"

static void feed(struct redactor *redactor, const char *text, size_t size, bool is_last,
                 struct bytes *out)
{
    assert_true(redactor_run(redactor, text, size, is_last, out) >= 0);
}

TEST(the_output_is_the_same_wherever_the_stream_is_cut)
{
    const char *text = "aab aaab abab-long\nabab aa";
    for (size_t first = 0; first <= strlen(text); first++)
        for (size_t second = first; second <= strlen(text); second++) {
            CLEANUP(redactor_free) struct redactor redactor = {0};
            CLEANUP(bytes_free) struct bytes out = {0};
            redactor_add(&redactor, "aab", "1");
            redactor_add(&redactor, "abab", "2");
            redactor_add(&redactor, "abab-long", "3");
            feed(&redactor, text, first, false, &out);
            feed(&redactor, text + first, second - first, false, &out);
            feed(&redactor, text + second, strlen(text) - second, true, &out);
            assert_string_equal(out.data, "1 a1 3\n2 aa");
        }
}

static void expect_let_go(const char *text, const char *expected)
{
    CLEANUP(redactor_free) struct redactor redactor = {0};
    CLEANUP(bytes_free) struct bytes out = {0};
    redactor_add(&redactor, "value", "x");
    feed(&redactor, text, strlen(text), false, &out);
    assert_string_equal(out.data, expected);
}

TEST(what_is_held_does_not_tell_whether_a_guess_is_right)
{
    expect_let_go("guess: valu", "guess: ");
    expect_let_go("guess: vaxx", "guess: ");
    expect_let_go("guess: vaxxx", "guess: vaxxx");
    expect_let_go("val\n", "val\n");
    expect_let_go("a token", "a token");
}

static int scan_frames(const char *frames, size_t size, size_t cut, struct bytes *out)
{
    CLEANUP(redactor_free) struct redactor redactor = {0};
    CLEANUP(bytes_free) struct bytes input = {0};
    struct websocket_scan scan = {0};
    redactor_add(&redactor, "value", "x");
    bytes_append(&input, frames, cut);
    int status = websocket_scan(&scan, &redactor, &input, out);
    bytes_append(&input, frames + cut, size - cut);
    status = status ?: websocket_scan(&scan, &redactor, &input, out);
    bytes_free(&scan.waiting);
    return status;
}

TEST(no_part_of_a_value_passes_in_websocket_frames)
{
    static const char harmless[] = "\x01\x03val\x89\x01p\x80\x02id\x81\x02va\x81\x03lue";
    static const char split[] = "\x01\x03val\x89\x01p\x00\x00\x80\x02ue";
    for (size_t cut = 0; cut < sizeof split; cut++) {
        CLEANUP(bytes_free) struct bytes out = {0};
        assert_int_equal(scan_frames(harmless, sizeof harmless - 1, cut, &out), 0);
        assert_string_equal(out.data, harmless);
        bytes_drop(&out, out.size);
        assert_int_equal(scan_frames(split, sizeof split - 1, cut, &out), -EPERM);
        assert_null(strchr(out.data, 'v'));
        assert_int_equal(scan_frames("\x89\x05value", 7, MIN(cut, 7), &out), -EPERM);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_output_is_the_same_wherever_the_stream_is_cut),
        cmocka_unit_test(what_is_held_does_not_tell_whether_a_guess_is_right),
        cmocka_unit_test(no_part_of_a_value_passes_in_websocket_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
