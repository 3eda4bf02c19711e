/* How large the host is, and how many jobs that makes. */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/files.h"
#include "mayfly/run/capacity.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* Measures a host that has 8G free and these further files, given as path and text in turn. */
static struct host_size measure(const char *const *files)
{
    char root[] = "/tmp/mayfly-capacity-XXXXXX";
    assert_non_null(mkdtemp(root));
    const char *const usual[] = {"proc/meminfo", "MemFree: 1 kB\nMemAvailable:  8388608 kB\n",
                                 NULL};
    for (const char *const *file = usual; *file; file = file == usual ? files : file + 2) {
        char path[256];
        snprintf(path, sizeof path, "%s/%s", root, file[0]);
        AUTO_CLOSE int folder = folder_open_or_make(dirname(path), 0700);
        AUTO_CLOSE int fd = openat(folder, strrchr(file[0], '/') + 1, O_WRONLY | O_CREAT, 0600);
        assert_int_equal(write_all(fd, file[1], strlen(file[1])), 0);
    }
    AUTO_CLOSE int fd = open(root, O_PATH);
    struct host_size host = host_measure(fd);
    assert_int_equal(remove_all(AT_FDCWD, root), 0);
    return host;
}

TEST(with_no_cgroup_the_available_memory_counts)
{
    assert_int_equal(measure((const char *[]){NULL}).free_bytes, 8 * GIB);
}

TEST(the_tightest_cgroup_above_the_process_counts)
{
    struct host_size host = measure(
        (const char *[]){"proc/self/cgroup", "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max", "max\n",
                         "sys/fs/cgroup/a/b/cpu.max", "50000 100000\n",
                         "sys/fs/cgroup/a/memory.max", "1073741824\n", "sys/fs/cgroup/a/cpu.max",
                         "max 100000\n", "sys/fs/cgroup/memory.max", "4294967296\n", NULL});
    assert_int_equal(host.free_bytes, GIB);
    assert_int_equal(host.cpus, 1);
}

TEST(slots_are_bound_by_cpus_or_by_memory)
{
    const struct host_size host = {.cpus = 16, .free_bytes = 2 * GIB};
    assert_int_equal(capacity_of(host, 0, &(struct limits){0}).slots, 4);
    assert_int_equal(capacity_of(host, 0, &(struct limits){.memory_bytes = 64 * MIB}).slots, 16);
    assert_int_equal(capacity_of(host, 0, &(struct limits){.memory_bytes = MIB, .cpus = 3}).slots,
                     5);
    assert_int_equal(capacity_of(host, 0, &(struct limits){.memory_bytes = 32 * GIB}).slots, 1);
}

TEST(slots_that_were_asked_for_get_their_memory)
{
    struct capacity capacity = capacity_of((struct host_size){1, GIB}, 10, &(struct limits){0});
    assert_int_equal(capacity.slots, 10);
    assert_int_equal(capacity.memory_bytes, 20 * GIB);
}

TEST(a_job_fits_within_the_budget_or_alone)
{
    assert_true(capacity_fits(10, 4, 3, 3));
    assert_false(capacity_fits(10, 4, 3, 4));
    assert_true(capacity_fits(10, 0, 9, 99));
    assert_true(capacity_fits(10, 99, 0, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_cgroup_the_available_memory_counts),
        cmocka_unit_test(the_tightest_cgroup_above_the_process_counts),
        cmocka_unit_test(slots_are_bound_by_cpus_or_by_memory),
        cmocka_unit_test(slots_that_were_asked_for_get_their_memory),
        cmocka_unit_test(a_job_fits_within_the_budget_or_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
