/* The host's side of a stream, against frames that are all waiting before it looks. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "mayfly/agent/download.h"
#include "mayfly/agent/task.h"
#include "tests/unit/unit.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

struct fixture {
    struct channel agent;
    struct result result;
    struct link link;
};

static const struct frame_fetch caps = {MIB, MAX_FILES_OUT, MAX_DEPTH_OUT};

static int explain_end(void *context, struct result *result)
{
    (void)context;
    return result_fail(result, VERDICT_CRASHED, "the agent hung up");
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = test_calloc(1, sizeof *fixture);
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    fixture->agent.fd = pair[0];
    fixture->link = (struct link){.channel.fd = pair[1],
                                  .peer.explain_end = explain_end,
                                  .result = &fixture->result,
                                  .cancel_fd = -1,
                                  .deadline_ns = INT64_MAX};
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    channel_close(&fixture->agent);
    link_close(&fixture->link);
    result_free(&fixture->result);
    test_free(fixture);
    return 0;
}

/* Puts what the agent has queued straight into the host's buffer, however much that is. */
static void deliver(struct fixture *fixture)
{
    fixture->link.channel.in = fixture->agent.out;
    fixture->agent.out = (struct channel_buffer){0};
}

static void queue_entry(struct fixture *fixture, enum entry_kind kind, const char *path)
{
    struct frame_entry entry = {.kind = kind};
    channel_queue_parts(&fixture->agent, FRAME_ENTRY, &entry, sizeof entry, path, strlen(path));
}

static int download(struct fixture *fixture)
{
    channel_queue(&fixture->agent, FRAME_DONE, NULL, 0);
    deliver(fixture);
    return download_files(&fixture->link, -1, &caps);
}

static void a_timeout_keeps_the_output_that_waited_for_a_slow_reader(void **state)
{
    struct fixture *fixture = *state;
    static const char piece[60 * KIB];
    int reader[2];
    assert_int_equal(pipe2(reader, O_NONBLOCK), 0);
    while (write(reader[1], piece, sizeof piece) > 0)
        continue;
    channel_queue(&fixture->agent, FRAME_STARTED, NULL, 0);
    for (int i = 0; i < 4; i++)
        channel_queue(&fixture->agent, FRAME_STDOUT, piece, sizeof piece);
    deliver(fixture);
    struct frame_exit report = {.cause = EXIT_KILLED};
    channel_queue(&fixture->agent, FRAME_EXIT, &report, sizeof report);
    channel_send(&fixture->agent);

    struct streams streams;
    streams_open(&streams, &(struct stream_ends){-1, NULL, {reader[1], -1}}, MIB);
    int status = task_run(&(struct task){.limits.timeout_ns = 1}, &fixture->link, &streams);
    size_t held = streams_held(&streams);
    bytes_free(&streams.outputs[0].held);
    nonblocking_close(&streams.outputs[0].writer);
    close(reader[0]);
    close(reader[1]);
    assert_int_equal(fixture->result.verdict, VERDICT_TIMEOUT);
    assert_int_equal(held, 4 * sizeof piece);
    assert_int_equal(status, 0);
}

static void a_path_that_was_cut_anywhere_is_past_the_limit_and_no_lie(void **state)
{
    struct fixture *fixture = *state;
    const char *const ends[] = {"/", "/.", "/..", "/a"};
    for (size_t i = 0; i < 4; i++) {
        char path[ENTRY_MAX_PATH + 1] = "";
        memset(path, 'a', ENTRY_MAX_PATH);
        memcpy(path + ENTRY_MAX_PATH - strlen(ends[i]), ends[i], strlen(ends[i]));
        queue_entry(fixture, ENTRY_PAST_LIMIT, path);
    }
    assert_int_equal(download(fixture), 1);
    assert_int_equal(fixture->result.files_left_out.count, 4);
}

static void a_path_that_leads_outside_is_a_lie_even_if_it_is_only_named(void **state)
{
    struct fixture *fixture = *state;
    queue_entry(fixture, ENTRY_PAST_LIMIT, "a/..");
    assert_true(download(fixture) < 0);
    assert_int_equal(fixture->result.verdict, VERDICT_CRASHED);
}

static void paths_cannot_fill_the_hosts_memory(void **state)
{
    struct fixture *fixture = *state;
    char path[4001] = "";
    memset(path, 1, 4000);
    for (int i = 0; i < 2000; i++)
        queue_entry(fixture, i % 2 ? ENTRY_LINK : ENTRY_FILE, path);
    assert_true(download(fixture) < 0);
    assert_int_equal(fixture->result.verdict, VERDICT_OUTPUT_LIMIT);
    assert_true(fixture->result.truncated);
    assert_int_equal(fixture->result.files.count + fixture->result.files_left_out.count,
                     4 * MIB / 4000 + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(a_timeout_keeps_the_output_that_waited_for_a_slow_reader),
        WITH_FIXTURE(a_path_that_was_cut_anywhere_is_past_the_limit_and_no_lie),
        WITH_FIXTURE(a_path_that_leads_outside_is_a_lie_even_if_it_is_only_named),
        WITH_FIXTURE(paths_cannot_fill_the_hosts_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
