/* A host whose pages are not the guest's. */
#include <string.h>

#include "tests/unit/unit.h"
#include "vmm/base/host.h"

static int page_size;

int __wrap_getpagesize(void);
int __wrap_getpagesize(void)
{
    return page_size;
}

TEST(pages_of_64_kib_are_refused_by_name)
{
    struct error error;
    page_size = 65536;
    assert_int_equal(check_page_size(&error), -EMEDIUMTYPE);
    assert_non_null(strstr(error.text, "pages of 64 KiB"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(pages_of_64_kib_are_refused_by_name)};
    return cmocka_run_group_tests_name("page size", tests, NULL, NULL);
}
