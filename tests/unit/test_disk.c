/* Disks' files, the packed form, and the ring's restrictions. */
#include <string.h>

#include "tests/unit/driver.h"
#include "tests/unit/unit.h"
#include "vmm/devices/disk_pack.h"
#include "vmm/devices/io_ring.h"

#define BLOCK 4096L

static struct error error;

static int open_on(struct disk *disk, int overlay, int base, struct packed_disk packed)
{
    return disk_open(
        disk,
        &(struct disk_config){
            .mode = DISK_COPY_ON_WRITE, .fd = overlay, .base_fd = base, .packed = packed},
        &error);
}

/* Packs a disk on which every second block of the first `2 * count` holds a byte. */
static struct packed_disk pack_stripes(int fd, uint64_t capacity, long count)
{
    AUTO_CLOSE int base = temporary_file(capacity);
    AUTO_CLOSE int overlay = temporary_file(0);
    for (long i = 0; i < count; i++)
        assert_int_equal(pwrite(base, "x", 1, 2 * i * BLOCK + BLOCK - 1), 1);
    struct disk disk;
    struct packed_disk packed;
    assert_int_equal(open_on(&disk, overlay, base, (struct packed_disk){0}), 0);
    assert_int_equal(disk_pack(&disk, fd, BLOCK, &packed, &error), 0);
    disk_close(&disk);
    return packed;
}

TEST(an_overlay_must_be_empty_and_a_disk_a_file)
{
    AUTO_CLOSE int file = temporary_file(BLOCK);
    struct disk disk;
    assert_int_equal(open_on(&disk, file, file, (struct packed_disk){0}), -EINVAL);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(disk_open(&disk, &(struct disk_config){.fd = ends[0]}, &error), -EINVAL);
    close(ends[0]);
    close(ends[1]);
}

TEST(a_huge_sparse_disk_packs_to_its_data)
{
    AUTO_CLOSE int file = temporary_file(0);
    AUTO_CLOSE int overlay = temporary_file(0);
    struct packed_disk packed = pack_stripes(file, 64 * GIB, 600);
    assert_int_equal(packed.size, BLOCK + 600 * (BLOCK + 16));
    struct disk disk;
    assert_int_equal(open_on(&disk, overlay, file, packed), 0);
    assert_int_equal(disk.capacity, 64 * GIB);
    for (uint64_t block = 0; block < 1199; block++) {
        struct disk_run run = disk_locate(&disk, block * BLOCK + 512, GIB);
        assert_int_equal(run.file, block % 2 ? DISK_FILE_NONE : DISK_FILE_BASE);
        assert_int_equal(run.size, BLOCK - 512);
        if (run.file == DISK_FILE_BASE)
            assert_int_equal(run.file_offset, (2 + block / 2) * BLOCK + 512);
    }
    disk_close(&disk);
}

TEST(a_damaged_packed_disk_is_refused)
{
    const off_t table = 4 * BLOCK;
    const struct {
        off_t at;
        uint64_t value;
    } damage[] = {
        {BLOCK, 0},
        {BLOCK + 8, 1ULL << 62},
        {BLOCK + 8, 2 * BLOCK},
        {BLOCK + 16, 1ULL << 60},
        {BLOCK + 16, 1},
        {table, 2 * BLOCK},
        {table + 8, 0},
        {table + 8, -512ULL},
        {table + 16, -512ULL},
        {table + 16, 2 * BLOCK + 1},
        {table + 24, 2 * BLOCK},
    };
    AUTO_CLOSE int overlay = temporary_file(0);
    for (size_t i = 0; i <= ARRAY_LENGTH(damage); i++) {
        AUTO_CLOSE int file = temporary_file(0);
        struct packed_disk packed = pack_stripes(file, MIB, 2);
        if (i < ARRAY_LENGTH(damage))
            assert_int_equal(pwrite(file, &damage[i].value, 8, damage[i].at), 8);
        else
            assert_int_equal(ftruncate(file, table), 0);
        struct disk disk;
        assert_int_equal(open_on(&disk, overlay, file, packed), -EBADMSG);
        disk_close(&disk);
    }
}

static int run_entry(struct io_ring *ring)
{
    struct io_uring_cqe *completion;
    assert_int_equal(io_uring_submit(&ring->ring), 1);
    assert_int_equal(io_uring_wait_cqe(&ring->ring, &completion), 0);
    int result = completion->res;
    io_uring_cqe_seen(&ring->ring, completion);
    return result;
}

TEST(the_ring_does_nothing_but_io_on_its_own_files)
{
    AUTO_CLOSE int file = temporary_file(BLOCK);
    struct io_ring ring = {0};
    if (io_ring_open(&ring, &file, 1, 4) < 0)
        skip();
    char byte;
    struct iovec part = {&byte, 1};
    io_uring_prep_readv(io_uring_get_sqe(&ring.ring), file, &part, 1, 0);
    assert_int_equal(run_entry(&ring), -EACCES);

    struct io_uring_sqe *entry = io_uring_get_sqe(&ring.ring);
    io_uring_prep_fallocate(entry, 0, 0, 0, BLOCK);
    entry->flags = IOSQE_FIXED_FILE;
    assert_int_equal(run_entry(&ring), -EACCES);
    assert_int_equal(io_uring_unregister_files(&ring.ring), -EACCES);

    entry = io_uring_get_sqe(&ring.ring);
    io_uring_prep_readv(entry, 0, &part, 1, 0);
    entry->flags = IOSQE_FIXED_FILE;
    assert_int_equal(run_entry(&ring), 1);
    io_ring_close(&ring);
}

static bool kernel_is_old;

__typeof__(io_uring_queue_init_params) __real_io_uring_queue_init_params,
    __wrap_io_uring_queue_init_params;

int __wrap_io_uring_queue_init_params(unsigned entries, struct io_uring *ring,
                                      struct io_uring_params *parameters)
{
    int status = __real_io_uring_queue_init_params(entries, ring, parameters);
    if (kernel_is_old)
        parameters->features &= IORING_FEAT_CQE_SKIP * 2 - 1; /* all that Linux 5.17 has */
    return status;
}

TEST(no_ring_is_opened_before_linux_5_18)
{
    AUTO_CLOSE int file = temporary_file(BLOCK);
    struct io_ring ring = {0};
    if (io_ring_open(&ring, &file, 1, 4) < 0)
        skip();
    io_ring_close(&ring);
    kernel_is_old = true;
    int status = io_ring_open(&ring, &file, 1, 4);
    kernel_is_old = false;
    assert_int_equal(status, -ENOTSUP);
    assert_false(ring.accepts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overlay_must_be_empty_and_a_disk_a_file),
        cmocka_unit_test(a_huge_sparse_disk_packs_to_its_data),
        cmocka_unit_test(a_damaged_packed_disk_is_refused),
        cmocka_unit_test(the_ring_does_nothing_but_io_on_its_own_files),
        cmocka_unit_test(no_ring_is_opened_before_linux_5_18),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
