/* virtio-blk, once on io_uring and once without. The linker puts the calls that must fail or fall
 * short in the tests' hands. */
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/unit/block_driver.h"
#include "tests/unit/unit.h"
#include "vmm/devices/block.h"

#define CAPACITY (20 * MIB)
#define SECTORS (CAPACITY / SECTOR)
#define IN VIRTIO_BLK_T_IN
#define OUT VIRTIO_BLK_T_OUT
#define OK VIRTIO_BLK_S_OK
#define IOERR VIRTIO_BLK_S_IOERR

static struct guest guest;
static struct ring ring;
static uint8_t *data;
static bool with_ring;
static struct host {
    bool is_short; /* each call moves at most 100 bytes */
    bool is_full;
    bool refuses_submit;
    bool cancels; /* as a ring does that may not start a worker */
    int cached_read_error;
    unsigned submissions;
} host;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(preadv) __real_preadv, __wrap_preadv;
__typeof__(preadv2) __wrap_preadv2;
__typeof__(pwritev2) __real_pwritev2, __wrap_pwritev2;
__typeof__(io_uring_submit) __real_io_uring_submit, __wrap_io_uring_submit;

static struct iovec shorten(const struct iovec *parts)
{
    return (struct iovec){parts->iov_base, MIN(parts->iov_len, 100)};
}

ssize_t __wrap_preadv(int fd, const struct iovec *parts, int count, off_t offset)
{
    struct iovec part = shorten(parts);
    return __real_preadv(fd, host.is_short ? &part : parts, host.is_short ? 1 : count, offset);
}

ssize_t __wrap_preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    (void)flags;
    errno = host.cached_read_error;
    return errno ? -1 : __wrap_preadv(fd, parts, count, offset);
}

ssize_t __wrap_pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    struct iovec part = shorten(parts);
    errno = ENOSPC;
    if (host.is_full)
        return -1;
    return __real_pwritev2(fd, host.is_short ? &part : parts, host.is_short ? 1 : count, offset,
                           flags);
}

int __wrap_io_uring_submit(struct io_uring *uring)
{
    if (host.refuses_submit)
        return -ENOMEM;
    host.submissions++;
    struct io_uring_sqe *entry = &uring->sq.sqes[0];
    struct iovec part;
    if (host.is_short && entry->opcode != IORING_OP_FSYNC) {
        part = shorten((const struct iovec *)(uintptr_t)entry->addr);
        entry->addr = (uintptr_t)&part;
        entry->len = 1;
    }
    int submitted = __real_io_uring_submit(uring);
    struct io_uring_cqe *completion;
    if (host.cancels && io_uring_wait_cqe(uring, &completion) == 0)
        completion->res = -ECANCELED;
    return submitted;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int set_up(void **unused)
{
    (void)unused;
    host = (struct host){0};
    guest_begin(&guest);
    guest.config.no_io_uring = !with_ring;
    data = guest_allocate(&guest, CAPACITY);
    return 0;
}

static int tear_down(void **unused)
{
    (void)unused;
    guest_end(&guest);
    return 0;
}

/* The disk's first sectors hold "a", "b" and "c". */
static int start_with_grants(enum disk_mode mode, int grants_fd)
{
    int fd = temporary_file(CAPACITY + 100);
    for (off_t i = 0; i < 3; i++)
        assert_int_equal(pwrite(fd, &"abc"[i], 1, i * SECTOR), 1);
    guest_add_disk(&guest, mode, fd);
    guest.config.disks[0].needs_grants = grants_fd >= 0;
    guest.config.disks[0].grants_fd = grants_fd;
    guest_create_devices(&guest);
    driver_start(&guest, 0, 0, &ring, 1, 256);
    guest_run(&guest);
    return fd;
}

static int start(enum disk_mode mode)
{
    return start_with_grants(mode, -1);
}

static char first_byte_of(int fd, off_t sector)
{
    char byte = '?';
    assert_int_equal(pread(fd, &byte, 1, sector * SECTOR), 1);
    return byte;
}

static void fill(uint32_t size)
{
    for (uint32_t i = 0; i < size; i++)
        data[i] = (uint8_t)(i % 251 + 1);
}

static void assert_round_trip(uint64_t sector, uint32_t size)
{
    fill(size);
    memset(data + size, 0, size);
    assert_int_equal(block_do(&ring, OUT, sector, data, size), OK);
    assert_int_equal(block_do(&ring, IN, sector, data + size, size), OK);
    assert_memory_equal(data, data + size, size);
    assert_int_equal(guest.failures[DEVICE_HOST_FAILURE], 0);
}

TEST(writes_reach_the_file)
{
    int fd = start(DISK_WRITABLE);
    assert_round_trip(SECTORS - 8, 8 * SECTOR);
    assert_int_equal(block_do(&ring, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), OK);
    assert_int_equal(first_byte_of(fd, SECTORS - 8), 1);
    assert_int_equal(host.submissions, with_ring ? 2 : 0);
}

TEST(the_header_is_whole_under_any_split)
{
    start(DISK_WRITABLE);
    struct virtio_blk_outhdr *header = guest_allocate(&guest, sizeof *header + SECTOR);
    uint8_t *bytes = (uint8_t *)header;
    for (uint32_t split = 0; split < 20; split++) {
        *header = (struct virtio_blk_outhdr){.type = OUT, .sector = 9};
        bytes[sizeof *header] = (uint8_t)(split + 1);
        ring_add(&ring,
                 (struct buffer[]){{bytes, split, false},
                                   {bytes + split, sizeof *header + SECTOR - split, false},
                                   {data, 1, true}},
                 3);
        assert_int_equal(ring_await(&ring).len, 1);
        header->type = IN;
        data[SECTOR] = NO_STATUS;
        uint32_t first = MIN(split, sizeof *header);
        ring_add(&ring,
                 (struct buffer[]){{bytes, first, false},
                                   {bytes + first, sizeof *header - first, false},
                                   {data, SECTOR + 1, true}},
                 3);
        assert_int_equal(ring_await(&ring).len, SECTOR + 1);
        assert_int_equal(data[0], split + 1);
        assert_int_equal(data[SECTOR], OK);
    }
    for (unsigned lacks_status = 0; lacks_status < 2; lacks_status++) {
        driver_start(&guest, 0, 0, &ring, 1, 8);
        ring_add(&ring,
                 (struct buffer[]){{bytes, 15 + lacks_status, false}, {data, !lacks_status, true}},
                 2);
        guest_run(&guest);
        assert_int_equal(guest.failures[DEVICE_GUEST_FAULT], lacks_status + 1);
    }
}

TEST(lengths_are_whole_sectors_within_capacity)
{
    start(DISK_COPY_ON_WRITE);
    for (uint32_t type = IN; type <= OUT; type++) {
        assert_int_equal(block_do(&ring, type, 0, data, SECTOR - 1), IOERR);
        assert_int_equal(block_do(&ring, type, SECTORS, data, SECTOR), IOERR);
        assert_int_equal(block_do(&ring, type, SECTORS - 1, data, 2 * SECTOR), IOERR);
        assert_int_equal(block_do(&ring, type, 1ULL << 55, data, SECTOR), IOERR);
        assert_int_equal(block_do(&ring, type, UINT64_MAX, data, SECTOR), IOERR);
        assert_int_equal(block_do(&ring, type, 0, data, BLOCK_MAX_REQUEST_SIZE + SECTOR), IOERR);
        assert_int_equal(block_do(&ring, type, SECTORS - 1, data, SECTOR), OK);
    }
    assert_int_equal(lseek(guest.config.disks[0].fd, 0, SEEK_END), CAPACITY);
}

TEST(a_read_only_disk_refuses_writes)
{
    int fd = start(DISK_READ_ONLY);
    assert_true(driver_offered_features(&guest, 0) & FEATURE(VIRTIO_BLK_F_RO));
    assert_int_equal(block_do(&ring, OUT, 0, data, SECTOR), IOERR);
    assert_int_equal(first_byte_of(fd, 0), 'a');
    assert_int_equal(guest.failures[DEVICE_HOST_FAILURE], 0);
}

TEST(unknown_requests_get_unsupp)
{
    start(DISK_WRITABLE);
    assert_int_equal(block_do(&ring, VIRTIO_BLK_T_DISCARD, 0, data, 16), VIRTIO_BLK_S_UNSUPP);
    assert_int_equal(block_do(&ring, OUT | 0x80000000, 0, data, SECTOR), VIRTIO_BLK_S_UNSUPP);
}

TEST(a_clone_has_the_merged_content_and_the_base_is_untouched)
{
    int base = start(DISK_COPY_ON_WRITE);
    data[0] = 'B';
    assert_int_equal(block_do(&ring, OUT, 1, data, SECTOR), OK);
    assert_int_equal(first_byte_of(base, 1), 'b');
    block_post(&ring, OUT, SECTORS - 1, data, SECTOR);
    ring_kick(&ring);
    loop_run_once(&guest.loop, 0);
    for (int generation = 0; generation < 2; generation++)
        guest_clone(&guest);
    ring_await(&ring);
    memset(data, 1, CAPACITY);
    assert_int_equal(block_do(&ring, IN, 0, data, CAPACITY / 2), OK);
    assert_int_equal(block_do(&ring, IN, SECTORS / 2, data + CAPACITY / 2, CAPACITY / 2), OK);
    const char *expected = "aBc";
    for (size_t i = 0; i < SECTORS - 1; i++)
        assert_int_equal(data[i * SECTOR], i < 3 ? expected[i] : 0);
    assert_int_equal(data[CAPACITY - SECTOR], 'B');
    assert_in_range(guest.config.disks[0].packed.size, 1, 16 * KIB);
}

TEST(short_completions_are_continued)
{
    start(DISK_COPY_ON_WRITE);
    host.is_short = true;
    assert_round_trip(1, 5 * SECTOR);
    host.cached_read_error = EAGAIN;
    assert_round_trip(63, 3 * SECTOR);
}

TEST(more_requests_than_the_ring_holds_all_finish)
{
    int fd = start(DISK_WRITABLE);
    fill(256 * SECTOR);
    struct block_command *commands[256];
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        commands[i] = block_post(&ring, OUT, i, data + i * SECTOR, SECTOR);
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        ring_await(&ring);
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        assert_int_equal(commands[i]->status, OK);
        assert_int_equal((uint8_t)first_byte_of(fd, (off_t)i), data[i * SECTOR]);
    }
}

TEST(the_overlay_takes_no_block_of_the_host_that_was_not_granted)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    AUTO_CLOSE int owner = ends[0];
    AUTO_CLOSE int monitor = ends[1];
    const uint64_t block = 4 * KIB, granted = 3 * block;
    assert_int_equal(write(owner, &granted, sizeof granted), sizeof granted);
    shutdown(owner, SHUT_WR);
    start_with_grants(DISK_COPY_ON_WRITE, monitor);

    assert_round_trip(7, 2 * SECTOR); /* in two blocks */
    assert_round_trip(SECTORS - 1, SECTOR);
    assert_round_trip(0, 2 * block);
    assert_int_equal(block_do(&ring, OUT, 16, data, SECTOR), IOERR);
    assert_non_null(strstr(guest.cause, "no space left"));
    assert_int_equal(first_byte_of(guest.config.disks[0].fd, 16), 0);
    uint64_t asked[3];
    assert_int_equal(read(owner, asked, sizeof asked), 2 * sizeof asked[0]);
    assert_int_equal(asked[0], 2 * block);
    assert_int_equal(asked[1], 4 * block);
}

TEST(a_full_host_disk_is_a_host_failure_with_its_cause)
{
    start(DISK_COPY_ON_WRITE);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){SECTOR, before.rlim_max});
    uint8_t status = block_do(&ring, OUT, 0, data, 2 * SECTOR);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(status, IOERR);
    assert_int_equal(guest.failures[DEVICE_HOST_FAILURE], 1);
    assert_int_equal(block_do(&ring, IN, 1, data, SECTOR), OK);
    assert_int_equal(data[0], 'b');

    host.is_full = host.refuses_submit = true;
    assert_int_equal(block_do(&ring, OUT, 0, data, SECTOR), IOERR);
    assert_non_null(strstr(guest.cause, "vda: No space left"));
}

TEST(a_file_that_shrank_is_a_host_failure)
{
    assert_int_equal(ftruncate(start(DISK_READ_ONLY), SECTOR), 0);
    assert_int_equal(block_do(&ring, IN, 0, data, 2 * SECTOR), IOERR);
    assert_non_null(strstr(guest.cause, "shrunk"));
}

static bool host_has_io_uring(void)
{
    struct io_uring probe;
    if (io_uring_queue_init(1, &probe, 0) < 0)
        return false;
    bool is_recent = probe.features & IO_RING_NEEDED_FEATURE;
    io_uring_queue_exit(&probe);
    return is_recent;
}

TEST(a_head_in_flight_cannot_be_reused)
{
    start(DISK_WRITABLE);
    block_post(&ring, OUT, 0, data, SECTOR);
    ring_publish(&ring, 0);
    ring_await(&ring);
    assert_non_null(strstr(guest.cause, "in flight"));
    assert_int_equal(ring.used->idx, 1);
}

TEST(a_reset_waits_for_io_and_completes_none_of_it)
{
    int fd = start(DISK_WRITABLE);
    memset(data, 'x', MIB);
    for (uint64_t i = 0; i < 16; i++)
        block_post(&ring, OUT, i * MIB / 4 / SECTOR, data, MIB / 4);
    ring_kick(&ring);
    /* One call, so that nothing collects the results. */
    struct epoll_event event;
    assert_int_equal(epoll_wait(guest.loop.epoll_fd, &event, 1, -1), 1);
    struct loop_watch *notified = event.data.ptr;
    notified->ready(notified->context, event.events);
    register_write(&guest, 0, VIRTIO_MMIO_STATUS, 0);
    memset(data, 'y', MIB);
    guest_run(&guest);
    assert_int_equal(ring.used->idx, 0);
    for (off_t sector = 0; sector < (off_t)(4 * MIB / SECTOR); sector += 64)
        assert_int_equal(first_byte_of(fd, sector), 'x');
    driver_start(&guest, 0, 0, &ring, 1, 8);
    assert_round_trip(0, SECTOR);
}

TEST(cached_reads_do_not_use_the_ring)
{
    start(DISK_READ_ONLY);
    const int errors[] = {0, EAGAIN, EOPNOTSUPP};
    for (unsigned i = 0; i < ARRAY_LENGTH(errors); i++) {
        host = (struct host){.cached_read_error = errors[i]};
        assert_int_equal(block_do(&ring, IN, i, data, SECTOR), OK);
        assert_int_equal(data[0], 'a' + i);
        assert_int_equal(host.submissions, errors[i] == EAGAIN);
    }
}

TEST(a_failing_ring_gives_way_to_plain_calls)
{
    start(DISK_COPY_ON_WRITE);
    host.cancels = true;
    assert_round_trip(0, 4 * SECTOR);
    host = (struct host){.refuses_submit = true};
    assert_round_trip(8, 4 * SECTOR);
    host.refuses_submit = false;
    assert_round_trip(16, 4 * SECTOR);
    assert_int_equal(host.submissions, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(writes_reach_the_file),
        WITH_FIXTURE(the_header_is_whole_under_any_split),
        WITH_FIXTURE(lengths_are_whole_sectors_within_capacity),
        WITH_FIXTURE(a_read_only_disk_refuses_writes),
        WITH_FIXTURE(unknown_requests_get_unsupp),
        WITH_FIXTURE(a_clone_has_the_merged_content_and_the_base_is_untouched),
        WITH_FIXTURE(short_completions_are_continued),
        WITH_FIXTURE(more_requests_than_the_ring_holds_all_finish),
        WITH_FIXTURE(the_overlay_takes_no_block_of_the_host_that_was_not_granted),
        WITH_FIXTURE(a_full_host_disk_is_a_host_failure_with_its_cause),
        WITH_FIXTURE(a_file_that_shrank_is_a_host_failure),
    };
    const struct CMUnitTest ring_tests[] = {
        WITH_FIXTURE(a_head_in_flight_cannot_be_reused),
        WITH_FIXTURE(a_reset_waits_for_io_and_completes_none_of_it),
        WITH_FIXTURE(cached_reads_do_not_use_the_ring),
        WITH_FIXTURE(a_failing_ring_gives_way_to_plain_calls),
    };
    int failures = cmocka_run_group_tests_name("without io_uring", tests, NULL, NULL);
    with_ring = host_has_io_uring();
    if (!with_ring) {
        puts("[  SKIPPED ] the tests on io_uring, which this host forbids or is too old for");
        return failures;
    }
    failures += cmocka_run_group_tests_name("on io_uring", tests, NULL, NULL);
    return failures + cmocka_run_group_tests(ring_tests, NULL, NULL);
}
