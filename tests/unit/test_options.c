/* The monitor's command line. */
#include <string.h>

#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/common/options.h"

struct parsed {
    char line[256];
    struct options options;
    struct error error;
};

static int parse(struct parsed *parsed, const char *line)
{
    char *argv[32] = {"mayfly-vmm"}, *rest = strcpy(parsed->line, line);
    int argc = 1;
    while (rest)
        argv[argc++] = strsep(&rest, " ");
    return options_parse(&parsed->options, argc, argv, &parsed->error);
}

TEST(disks_keep_their_order)
{
    struct parsed parsed;
    assert_int_equal(
        parse(&parsed, "--kernel k --disk a --cow-disk b --read-only-disk c --cow-base d"), 0);
    const struct disk_option *disks = parsed.options.disks;
    assert_int_equal(parsed.options.disk_count, 3);
    assert_int_equal(disks[0].mode, DISK_WRITABLE);
    assert_string_equal(disks[1].base, "d");
    assert_int_equal(disks[2].mode, DISK_READ_ONLY);
}

TEST(mistakes_are_named_and_the_control_socket_is_still_found)
{
    static const char *const cases[][2] = {
        {"--control fd:3", "either --kernel or --restore"},
        {"--kernel k --restore r --control fd:3", "either --kernel or --restore"},
        {"--kernel k --fast --control fd:3", "unknown option --fast"},
        {"--control fd:3 --kernel", "--kernel needs a value"},
        {"vmlinux --control fd:3", "unexpected argument vmlinux"},
        {"--kernel k --control fd:3 -- more", "unexpected argument more"},
        {"--kernel k --memory 256 --control fd:3", "such as 256M"},
        {"--kernel k --memory 1T --control fd:3", "--memory 1T"},
        {"--kernel k --cpus 33 --memory x --control fd:3", "--cpus"},
        {"--kernel k --cow-disk c --control fd:3", "add --cow-base"},
        {"--kernel k --cow-grants fd:4 --control fd:3", "needs --cow-disk"},
        {"--kernel k --cow-base b --control fd:3", "after its --cow-disk"},
        {"--kernel k --cow-disk a --cow-disk b --control fd:3", "only once"},
        {"--restore r --cow-disk c --cow-base b --control fd:3", "are for booting"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct parsed parsed;
        assert_int_equal(parse(&parsed, cases[i][0]), -EINVAL);
        if (!strstr(parsed.error.text, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], parsed.error.text);
        assert_string_equal(parsed.options.control, "fd:3");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(disks_keep_their_order),
        cmocka_unit_test(mistakes_are_named_and_the_control_socket_is_still_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
