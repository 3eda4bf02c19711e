#include <string.h>

#include "tests/unit/file_server.h"
#include "tests/unit/unit.h"

static struct guest guest;
static struct file_server server;
static struct ring rings[2];
static char *reply;

static int begin(void **state)
{
    (void)state;
    guest_begin(&guest);
    file_server_begin(&server, &guest);
    guest_create_devices(&guest);
    driver_start(&guest, FS_SLOT, 0, rings, 2, 64);
    reply = guest_allocate(&guest, 2 * MIB);
    return 0;
}

static int end(void **state)
{
    (void)state;
    guest_end(&guest);
    file_server_end(&server);
    return 0;
}

static void ask(int queue, uint32_t reply_size)
{
    char *request = strcpy(guest_allocate(&guest, 8), "request");
    const struct buffer parts[] = {
        {request, 3, false}, {request + 3, 5, false}, {reply, reply_size, true}};
    ring_add(&rings[queue], parts, reply_size ? 3 : 2);
    ring_kick(&rings[queue]);
    guest_run(&guest);
}

static void a_request_and_its_reply_are_copied(void **state)
{
    (void)state;
    ask(1, 16);
    int head = file_server_take(&server);
    assert_string_equal(file_server_buffer(&server, head), "request");
    strcpy(file_server_buffer(&server, head + 1), "reply and more");
    file_server_reply(&server, (uint32_t)head, 5);
    assert_int_equal(ring_await(&rings[1]).len, 5);
    assert_string_equal(reply, "reply");
}

static void requests_past_the_buffers_wait_for_a_reply(void **state)
{
    (void)state;
    for (int i = 0; i <= FILE_QUEUE_REQUESTS; i++)
        ask(i % 2, 0);
    assert_int_equal(server.queue->requests.available.index, FILE_QUEUE_REQUESTS);
    file_server_reply(&server, 6, 0);
    guest_run(&guest);
    assert_int_equal(server.queue->requests.available.index, FILE_QUEUE_REQUESTS + 1);
}

static void a_reply_after_a_reset_reaches_nothing(void **state)
{
    (void)state;
    ask(1, 16);
    driver_start(&guest, FS_SLOT, 0, rings, 2, 64);
    strcpy(file_server_buffer(&server, 1), "late");
    file_server_reply(&server, 0, 4);
    guest_run(&guest);
    assert_string_equal(reply, "");
    assert_int_equal(rings[1].used->idx, 0);
    assert_string_equal(guest.cause, "");
}

static void a_request_that_is_too_large_is_the_guests_fault(void **state)
{
    (void)state;
    ask(1, FILE_QUEUE_BUFFER_BYTES);
    assert_int_equal(guest.failures[DEVICE_GUEST_FAULT], 1);
}

static void a_reply_that_fits_no_request_is_the_hosts_failure(void **state)
{
    static const struct vring_used_elem lies[] = {{0, 17}, {1, 0}, {2, 0}, {FILE_QUEUE_SIZE, 0}};
    for (size_t i = 0; i < ARRAY_LENGTH(lies); i++) {
        ask(1, 16);
        file_server_reply(&server, lies[i].id, lies[i].len);
        guest_run(&guest);
        assert_int_equal(guest.failures[DEVICE_HOST_FAILURE], 1);
        assert_int_equal(rings[1].used->idx, 0);
        end(state);
        begin(state);
    }
}

#define WITH_GUEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GUEST(a_request_and_its_reply_are_copied),
        WITH_GUEST(requests_past_the_buffers_wait_for_a_reply),
        WITH_GUEST(a_reply_after_a_reset_reaches_nothing),
        WITH_GUEST(a_request_that_is_too_large_is_the_guests_fault),
        WITH_GUEST(a_reply_that_fits_no_request_is_the_hosts_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
