/* Address translation, snapshot fields and the event loop. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/unit/unit.h"
#include "vmm/base/io.h"
#include "vmm/common/loop.h"
#include "vmm/common/memory.h"
#include "vmm/common/state.h"

TEST(a_range_must_lie_in_one_region)
{
    static uint8_t ram[8192];
    const uint64_t high = 1ULL << 32;
    struct memory memory = {{{0, 4096, ram}, {high, 4096, ram + 4096}}, 2};
    assert_ptr_equal(memory_at(&memory, 0, 4096), ram);
    assert_ptr_equal(memory_at(&memory, high + 4095, 1), ram + 8191);
    assert_null(memory_at(&memory, 4095, 2));
    assert_null(memory_at(&memory, 4096, 0));
    assert_null(memory_at(&memory, high - 1, 2));
    assert_null(memory_at(&memory, 1, UINT64_MAX));
    assert_null(memory_at(&memory, UINT64_MAX, 2));
}

TEST(fields_are_little_endian_and_bounded)
{
    uint8_t bytes[16];
    struct state_writer writer = {.data = bytes, .capacity = sizeof bytes};
    state_put_u8(&writer, 1);
    state_put_u16(&writer, 0x0302);
    state_put_u32(&writer, 0x07060504);
    state_put_u64(&writer, 0x0f0e0d0c0b0a0908);
    assert_false(writer.failed);
    assert_memory_equal(bytes, "\1\2\3\4\5\6\7\10\11\12\13\14\15\16\17", 15);
    state_put_u16(&writer, 0);
    state_put_u8(&writer, 0);
    assert_true(writer.failed);
    assert_int_equal(writer.size, 15);

    struct state_reader reader = {.data = bytes, .size = 15};
    assert_int_equal(state_get_u64(&reader), 0x0807060504030201);
    assert_int_equal(state_get_u32(&reader), 0x0c0b0a09);
    assert_false(reader.failed);
    assert_int_equal(state_get_u32(&reader), 0);
    assert_int_equal(state_get_u8(&reader), 0);
    assert_true(reader.failed);
}

struct rivals {
    struct loop loop;
    int fds[2];
    struct loop_watch watches[2];
};

static void remove_both(void *context, uint32_t events)
{
    struct rivals *rivals = context;
    assert_int_equal(events, EPOLLIN);
    for (int i = 0; i < 2; i++)
        loop_remove(&rivals->loop, rivals->fds[i], &rivals->watches[i]);
}

TEST(a_removed_watch_misses_the_event_already_fetched)
{
    struct rivals rivals;
    assert_int_equal(loop_open(&rivals.loop, &(struct error){0}), 0);
    for (int i = 0; i < 2; i++) {
        rivals.fds[i] = eventfd(1, 0);
        rivals.watches[i] = (struct loop_watch){remove_both, &rivals};
        assert_int_equal(loop_add(&rivals.loop, rivals.fds[i], EPOLLIN, &rivals.watches[i]), 0);
    }
    assert_int_equal(loop_run_once(&rivals.loop, -1), 1);
    close(rivals.fds[0]);
    close(rivals.fds[1]);
    loop_close(&rivals.loop);
}

static void count_call(void *context)
{
    ++*(int *)context;
}

TEST(timers_fire_once_and_can_be_moved_or_stopped)
{
    struct loop loop;
    assert_int_equal(loop_open(&loop, &(struct error){0}), 0);
    int calls[3] = {0};
    struct loop_timer timers[3];
    for (int i = 0; i < 3; i++) {
        timers[i] = (struct loop_timer){.expired = count_call, .context = &calls[i]};
        loop_arm(&loop, &timers[i], 1000 * NS_PER_SECOND);
    }
    loop_arm(&loop, &timers[1], 0);
    loop_disarm(&loop, &timers[1]);
    loop_arm(&loop, &timers[2], NS_PER_MS);
    while (loop_run_once(&loop, -1) == 0)
        continue;
    assert_int_equal(loop_run_once(&loop, 0), 0);
    assert_memory_equal(calls, ((int[]){0, 0, 1}), sizeof calls);
    loop_close(&loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_must_lie_in_one_region),
        cmocka_unit_test(fields_are_little_endian_and_bounded),
        cmocka_unit_test(a_removed_watch_misses_the_event_already_fetched),
        cmocka_unit_test(timers_fire_once_and_can_be_moved_or_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
