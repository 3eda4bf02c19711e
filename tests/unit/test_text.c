#include <string.h>

#include "mayfly/common/encoding.h"
#include "mayfly/common/text.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"

#define REPLACED "\xef\xbf\xbd"

TEST(broken_utf8_is_replaced_as_python_does)
{
    static const char *const cases[][2] = {
        {"a\xc3\xa9\xf0\x9f\x98\x80", "a\xc3\xa9\xf0\x9f\x98\x80"},
        {"\xff", REPLACED},
        {"\xe2\x82x", REPLACED "x"},
        {"\xf0\x9f\x98", REPLACED},
        {"\xc0\xaf", REPLACED REPLACED},
        {"\xed\xa0\x80", REPLACED REPLACED REPLACED},
        {"\xf4\x90\x80\x80", REPLACED REPLACED REPLACED REPLACED},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        CLEANUP(bytes_free) struct bytes repaired = {0};
        assert_int_equal(text_append_repaired(&repaired, cases[i][0], strlen(cases[i][0])), 0);
        assert_string_equal(repaired.data, cases[i][1]);
        assert_int_equal(text_is_utf8(cases[i][0], strlen(cases[i][0])), i == 0);
    }
}

TEST(escaped_text_cannot_steer_a_terminal)
{
    const char right_to_left[] = {'\xe2', '\x80', '\xae', '\0'};
    assert_string_equal(escaped("a\x1b[2J\r\n\xc2\x9b\xff\xc3\xa9").text,
                        "a\\x1b[2J\\x0d\\n\\u009b\\xff\xc3\xa9");
    assert_string_equal(escaped(right_to_left).text, "\\u202e");
    assert_string_equal(escaped(escaped("\n\x1b").text).text, "\\n\\x1b");
}

TEST(blanks_and_invisible_letters_are_escaped)
{
    assert_string_equal(escaped("a \u00a0\u2028\u2800\u3164\ufe0f\ufffc\U0001343f\U000e0fff").text,
                        "a \\u00a0\\u2028\\u2800\\u3164\\ufe0f\\ufffc\\U0001343f\\U000e0fff");
}

TEST(only_a_character_that_may_go_on_is_held_back)
{
    static const size_t whole[] = {0, 1, 1, 1, 1, 5, 6};
    for (size_t size = 0; size < ARRAY_LENGTH(whole); size++)
        assert_int_equal(text_whole_length("a\xf0\x9f\x98\x80\xff", size), whole[size]);
}

TEST(long_text_is_cut_between_characters)
{
    const char *text = "x\xe2\x82\xac\xe2\x82\xac\xe2\x82\xac\xe2\x82\xac\xe2\x82\xac";
    char cut[16];
    text_escape(cut, sizeof cut, text, strlen(text));
    assert_string_equal(cut, "x\xe2\x82\xac\xe2\x82\xac\xe2\x82\xac...");
}

TEST(a_name_is_never_a_path)
{
    assert_true(text_is_name("acme-2.x_y"));
    static const char *const refused[] = {"", ".", "..", "-a", "a/b", "a b", "\xc3\xa9"};
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
        assert_false(text_is_name(refused[i]));
}

TEST(utf16_becomes_utf8_in_either_order)
{
    static const char *const marked[] = {"\xff\xfe\xe9\0\x3d\xd8\0\xde\0\xd8!",
                                         "\xfe\xff\0\xe9\xd8\x3d\xde\0\xd8\0!"};
    for (size_t i = 0; i < ARRAY_LENGTH(marked); i++) {
        CLEANUP(bytes_free) struct bytes text = {0};
        assert_int_equal(bytes_append(&text, marked[i], 11), 0);
        assert_int_equal(encoding_make_utf8(&text), 0);
        assert_string_equal(text.data, "\xc3\xa9\xf0\x9f\x98\x80" REPLACED REPLACED);
    }
}

TEST(utf16_may_arrive_a_byte_at_a_time)
{
    const char utf16[] = "\xe9\0\x3d\xd8\0\xde!\0";
    CLEANUP(bytes_free) struct bytes from = {0};
    CLEANUP(bytes_free) struct bytes to = {0};
    for (size_t i = 0; i < sizeof utf16 - 1; i++) {
        assert_int_equal(bytes_append(&from, &utf16[i], 1), 0);
        assert_int_equal(encoding_move_utf16(&to, &from, ENCODING_UTF16_LE, false), 0);
    }
    assert_string_equal(to.data, "\xc3\xa9\xf0\x9f\x98\x80!");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(broken_utf8_is_replaced_as_python_does),
        cmocka_unit_test(escaped_text_cannot_steer_a_terminal),
        cmocka_unit_test(blanks_and_invisible_letters_are_escaped),
        cmocka_unit_test(only_a_character_that_may_go_on_is_held_back),
        cmocka_unit_test(long_text_is_cut_between_characters),
        cmocka_unit_test(utf16_becomes_utf8_in_either_order),
        cmocka_unit_test(utf16_may_arrive_a_byte_at_a_time),
        cmocka_unit_test(a_name_is_never_a_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
