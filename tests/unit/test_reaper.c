/* The reaper under ThreadSanitizer. A monitor here is an eventfd, and dies when the test says. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "mayfly/isolation/reaper.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"

#define THREADS 8
#define ROUNDS 200
#define MAX_MONITORS (THREADS * ROUNDS)

struct fake_monitor {
    uint64_t bytes;
    bool resists_signals;
    int pidfd;
    atomic_int stops, destructions;
    atomic_bool was_waited_for; /* by whoever added it */
};

static struct fake_monitor fakes[MAX_MONITORS];
static atomic_int fake_count;
static _Thread_local bool is_adding;

static struct fake_monitor *fake_of(const struct monitor *monitor)
{
    return &fakes[monitor->pid - 1];
}

uint64_t monitor_memory_bytes(const struct monitor *monitor)
{
    return fake_of(monitor)->bytes;
}

bool monitor_stop(struct monitor *monitor)
{
    fake_of(monitor)->stops++;
    return !fake_of(monitor)->resists_signals;
}

/* The real one would block an adding thread until the monitor had died. */
void monitor_destroy(struct monitor *monitor)
{
    fake_of(monitor)->was_waited_for = is_adding;
    if (!is_adding && eventfd_read(monitor->pidfd, &(eventfd_t){0}) < 0)
        abort();
    close(monitor->pidfd);
    fake_of(monitor)->destructions++;
    monitor->pid = 0;
}

unsigned monitor_collect_garbage(void)
{
    abort();
}

static struct fake_monitor *add(uint64_t bytes, bool is_dead, bool resists_signals)
{
    int number = ++fake_count;
    struct fake_monitor *fake = &fakes[number - 1];
    *fake = (struct fake_monitor){.bytes = bytes,
                                  .resists_signals = resists_signals,
                                  .pidfd = eventfd(is_dead, EFD_NONBLOCK)};
    struct monitor monitor = {.pid = number, .pidfd = fake->pidfd};
    is_adding = true;
    reaper_add(&monitor);
    is_adding = false;
    if (monitor.pid != 0 || fake->stops != 1)
        abort();
    return fake;
}

static struct fake_monitor *add_dying(uint64_t bytes)
{
    return add(bytes, false, false);
}

static int set_up(void **unused)
{
    (void)unused;
    fake_count = 0;
    return 0;
}

static int tear_down(void **unused)
{
    (void)unused;
    for (int i = 0; i < fake_count; i++)
        if (fakes[i].destructions == 0)
            eventfd_write(fakes[i].pidfd, 1);
    reaper_drain();
    for (int i = 0; i < fake_count; i++)
        assert_int_equal(fakes[i].destructions, 1);
    return 0;
}

TEST(a_slow_teardown_holds_up_no_other)
{
    struct fake_monitor *slow = add_dying(0), *quick = add_dying(0);
    eventfd_write(quick->pidfd, 1);
    while (quick->destructions == 0)
        sched_yield();
    assert_false(quick->was_waited_for);
    assert_int_equal(slow->destructions, 0);
}

TEST(past_the_bound_on_memory_the_caller_waits)
{
    uint64_t host_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    uint64_t max = MIN(host_bytes / DYING_MEMORY_DIVISOR, MAX_DYING_BYTES);
    struct fake_monitor *large = add_dying(max - MIN_MONITOR_BYTES);
    assert_false(large->was_waited_for);
    assert_true(add_dying(UINT64_MAX)->was_waited_for);
    assert_true(add_dying(MIN_MONITOR_BYTES + 1)->was_waited_for);
    struct fake_monitor *small = add_dying(0);
    assert_false(small->was_waited_for);
    assert_true(add_dying(0)->was_waited_for);

    eventfd_write(large->pidfd, 1);
    eventfd_write(small->pidfd, 1);
    reaper_drain();
    assert_false(add_dying(max)->was_waited_for);
}

TEST(past_the_bound_on_descriptors_the_caller_waits)
{
    struct rlimit saved;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &saved), 0);
    const struct rlimit low = {(rlim_t)4 * DYING_DESCRIPTORS_DIVISOR, saved.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &low), 0);
    for (int i = 0; i < 6; i++)
        assert_int_equal(add_dying(0)->was_waited_for, i >= 4);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &saved), 0);
}

TEST(a_monitor_that_could_not_be_killed_is_waited_for)
{
    assert_true(add(0, false, true)->was_waited_for);
}

static void *add_many(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        add((uint64_t)round * KIB * 64, true, false);
        if (round % 50 == 0)
            reaper_drain();
    }
    return unused;
}

TEST(threads_add_and_drain_at_once)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, add_many, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    reaper_drain();
    assert_int_equal(fake_count, MAX_MONITORS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(threads_add_and_drain_at_once),
        WITH_FIXTURE(a_slow_teardown_holds_up_no_other),
        WITH_FIXTURE(past_the_bound_on_memory_the_caller_waits),
        WITH_FIXTURE(past_the_bound_on_descriptors_the_caller_waits),
        WITH_FIXTURE(a_monitor_that_could_not_be_killed_is_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
