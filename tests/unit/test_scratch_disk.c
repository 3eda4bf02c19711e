/* The empty disk is a sound ext4, has the room that was asked for, and stays sparse. */
#include <fcntl.h>
#include <sys/stat.h>

/* It needs the types of the headers above. */
#include <ext2fs/ext2_fs.h>

#include "mayfly/common/program.h"
#include "mayfly/isolation/scratch_disk.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static void check_size(uint64_t bytes)
{
    struct error error;
    struct path e2fsck;
    AUTO_CLOSE int fd = scratch_disk_make(bytes, &error);
    if (fd < 0 || program_find("e2fsck", "e2fsprogs", &e2fsck, &error) < 0 ||
        program_run((const char *[]){e2fsck.text, "-fn", PROGRAM_PASSED_FILE, NULL}, fd, &error))
        fail_msg("%s", error.text);

    struct ext2_super_block super;
    assert_int_equal(pread(fd, &super, sizeof super, 1024), sizeof super);
    uint64_t block = EXT2_BLOCK_SIZE(&super);
    uint64_t kept_by_the_kernel = MIN(super.s_blocks_count / 50 * block, 16 * MIB);
    assert_in_range(super.s_free_blocks_count * block - kept_by_the_kernel, bytes - bytes / 100,
                    bytes + bytes / 100 + 256 * KIB);
    /* `df` takes its total from the overhead. The root and lost+found have a block each. */
    assert_int_equal(super.s_blocks_count - super.s_overhead_clusters,
                     super.s_free_blocks_count + 2);
    assert_true(super.s_inodes_count >= bytes / (16 * KIB));

    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    assert_in_range(status.st_size, bytes, scratch_disk_max_size(bytes));
    assert_in_range(status.st_blocks * 512, 1, 64 * KIB + bytes / (256 * KIB));
}

TEST(test_every_size_is_sound)
{
    const uint64_t sizes[] = {MIB, 3 * MIB + 1, 123 * MIB, 124 * MIB, 128 * MIB, GIB, 256 * GIB};
    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
        check_size(sizes[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_size_is_sound)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
