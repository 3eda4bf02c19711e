#include <string.h>

#include "tests/unit/unit.h"
#include "tests/unit/wire.h"

static struct guest guest;
static struct wire wire;
static struct ring rings[2];
static char *area, seen[2 * NET_MAX_FRAME];

static int begin(void **state)
{
    (void)state;
    guest_begin(&guest);
    wire_begin(&wire, &guest);
    guest_create_devices(&guest);
    driver_start(&guest, NET_SLOT, 0, rings, 2, 256);
    area = guest_allocate(&guest, sizeof seen);
    return 0;
}

static int end(void **state)
{
    (void)state;
    guest_end(&guest);
    wire_end(&wire);
    return 0;
}

static void offer(int queue, size_t size)
{
    ring_add(&rings[queue], &(struct buffer){area, (uint32_t)size, queue == RECEIVE}, 1);
}

static void a_frame_leaves_without_its_header(void **state)
{
    (void)state;
    strcpy(area + NET_HEADER, "frame");
    const struct buffer parts[] = {{area, 5, false}, {area + 5, NET_HEADER, false}};
    ring_add(&rings[TRANSMIT], parts, 2);
    ring_await(&rings[TRANSMIT]);
    assert_int_equal(read(wire.far, seen, sizeof seen), 5);
    assert_memory_equal(seen, "frame", 5);
}

static void a_frame_waits_for_a_buffer_without_spinning(void **state)
{
    (void)state;
    assert_int_equal(write(wire.far, "frame", 5), 5);
    guest_run(&guest);
    assert_int_equal(guest_run(&guest), 0);
    offer(RECEIVE, 1526);
    assert_int_equal(ring_await(&rings[RECEIVE]).len, NET_HEADER + 5);
    assert_string_equal(area + NET_HEADER, "frame");
}

static void frames_that_are_too_large_are_dropped_both_ways(void **state)
{
    (void)state;
    offer(TRANSMIT, NET_HEADER + NET_MAX_FRAME + 1);
    ring_await(&rings[TRANSMIT]);
    assert_int_equal(read(wire.far, seen, sizeof seen), -1);
    assert_int_equal(write(wire.far, seen, 101), 101);
    assert_int_equal(write(wire.far, seen, 100), 100);
    offer(RECEIVE, NET_HEADER + 100);
    assert_int_equal(ring_await(&rings[RECEIVE]).len, NET_HEADER + 100);
}

static void a_burst_longer_than_a_turn_is_sent_whole(void **state)
{
    (void)state;
    for (int i = 0; i < 100; i++)
        offer(TRANSMIT, NET_HEADER + 1);
    for (int i = 0; i < 100; i++) {
        ring_await(&rings[TRANSMIT]);
        assert_int_equal(read(wire.far, seen, sizeof seen), 1);
    }
}

static void a_wire_that_is_cut_stalls_nothing(void **state)
{
    (void)state;
    shutdown(wire.far, SHUT_WR);
    offer(RECEIVE, 1526);
    ring_kick(&rings[RECEIVE]);
    guest_run(&guest);
    assert_int_equal(guest_run(&guest), 0);
    assert_string_equal(guest.cause, "");
}

static void a_buffer_with_no_room_for_a_header_is_the_guests_fault(void **state)
{
    for (int queue = RECEIVE; queue <= TRANSMIT; queue++) {
        offer(queue, NET_HEADER - 1);
        ring_kick(&rings[queue]);
        guest_run(&guest);
        assert_int_equal(guest.failures[DEVICE_GUEST_FAULT], 1);
        end(state);
        begin(state);
    }
}

#define WITH_GUEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GUEST(a_frame_leaves_without_its_header),
        WITH_GUEST(a_frame_waits_for_a_buffer_without_spinning),
        WITH_GUEST(frames_that_are_too_large_are_dropped_both_ways),
        WITH_GUEST(a_burst_longer_than_a_turn_is_sent_whole),
        WITH_GUEST(a_wire_that_is_cut_stalls_nothing),
        WITH_GUEST(a_buffer_with_no_room_for_a_header_is_the_guests_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
