/* The pool of ready clones under ThreadSanitizer, with machines that are only numbers, and a clock
 * that stands still until a test moves it. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/isolation/ready_clones.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define TEMPLATES 3
#define THREADS 6
#define ROUNDS 300
#define MAX_MACHINES (THREADS * ROUNDS * 3)

static struct {
    ino_t template;
    atomic_int jobs, destructions;
    atomic_bool is_dead;
} machines[MAX_MACHINES];

static atomic_int started;
static _Atomic int64_t now_ns;
static int templates[TEMPLATES];
static char paths[TEMPLATES][32];
static struct ready_pool *pool;

__typeof__(monotonic_ns) __real_monotonic_ns, __wrap_monotonic_ns;

int64_t __wrap_monotonic_ns(void)
{
    return now_ns;
}

static ino_t inode_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        abort();
    return status.st_ino;
}

int machine_start(struct vm_instance *machine, const struct sandbox_spec *spec, int snapshot_fd,
                  struct error *error)
{
    (void)spec, (void)error;
    if (!machine->starts_paused)
        abort();
    machine->monitor.pid = ++started;
    machines[machine->monitor.pid - 1].template = inode_of(snapshot_fd);
    return 0;
}

void machine_destroy(struct vm_instance *machine, bool exiting)
{
    (void)exiting;
    if (machine->monitor.pid > 0)
        machines[machine->monitor.pid - 1].destructions++;
    machine->monitor.pid = 0;
}

bool monitor_ending(struct monitor *monitor, int timeout_ms, enum monitor_end *end,
                    struct error *cause)
{
    (void)timeout_ms, (void)cause;
    *end = MONITOR_HOST_FAILURE;
    return machines[monitor->pid - 1].is_dead;
}

/* Says whether a clone was ready for it. */
static bool run_job(int template, uint64_t jobs_waiting)
{
    static char folder[] = "/image";
    const struct sandbox_spec spec = {.image = &(struct image){.folder = folder}, .ready = pool};
    struct clone_config *config = clone_config_make(&spec, templates[template], 0);
    struct vm_instance machine = {0};
    bool was_ready = ready_take(config, &machine);
    int index = machine.monitor.pid - 1;
    if (was_ready &&
        (machines[index].template != inode_of(templates[template]) || machines[index].jobs++ > 0))
        abort();
    ready_look_ahead(config, jobs_waiting);
    machine_destroy(&machine, false);
    ready_replace(config);
    clone_config_free(config);
    return was_ready;
}

static void await_ready(unsigned count, int started_in_all)
{
    while (ready_pool_count(pool) < count || started < started_in_all)
        sched_yield();
    assert_int_equal(ready_pool_count(pool), count);
    assert_int_equal(started, started_in_all);
}

static int set_up(void **unused)
{
    (void)unused;
    memset(machines, 0, sizeof machines);
    started = 0;
    now_ns = __real_monotonic_ns();
    for (int i = 0; i < TEMPLATES; i++)
        templates[i] = mkstemp(strcpy(paths[i], "/tmp/mayfly-template-XXXXXX"));
    return 0;
}

static int tear_down(void **unused)
{
    (void)unused;
    for (int i = 0; i < TEMPLATES; i++)
        unlink(paths[i]);
    ready_pool_close(&pool);
    for (int i = 0; i < started; i++)
        assert_int_equal(machines[i].destructions, 1);
    for (int i = 0; i < TEMPLATES; i++)
        close(templates[i]);
    return 0;
}

TEST(the_pool_deepens_only_while_jobs_come_quickly)
{
    assert_int_equal(ready_pool_open(&pool, 4, &(struct error){""}), 0);
    assert_false(run_job(0, 0));
    await_ready(1, 1);
    now_ns += NS_PER_SECOND;
    assert_true(run_job(0, 0));
    await_ready(1, 2);
    assert_true(run_job(0, 0));
    await_ready(3, 5);
    assert_true(run_job(0, 0));
    await_ready(4, 7);

    assert_false(run_job(1, 0));
    await_ready(4, 8);
    assert_true(run_job(1, 0));
}

TEST(a_dead_clone_is_passed_over)
{
    assert_int_equal(ready_pool_open(&pool, 4, &(struct error){""}), 0);
    run_job(0, 0);
    await_ready(1, 1);
    machines[0].is_dead = true;
    assert_false(run_job(0, 0));
}

TEST(no_clone_keeps_an_evicted_template_on_the_disk)
{
    assert_int_equal(ready_pool_open(&pool, 5, &(struct error){""}), 0);
    run_job(0, 0);
    await_ready(1, 1);
    unlink(paths[0]);
    run_job(1, 0);
    await_ready(1, 2);
    assert_int_equal(machines[0].destructions, 1);
    assert_null(clone_config_make(&(struct sandbox_spec){.ready = pool}, templates[0], 0));
}

TEST(a_queue_makes_no_clone_in_vain)
{
    assert_int_equal(ready_pool_open_for_queue(&pool, 1, &(struct error){""}), 0);
    const int jobs = 20;
    for (int done = 1; done <= jobs; done++) {
        assert_int_equal(run_job(0, (uint64_t)(jobs - done)), done > 1);
        int ready = MIN(MIN(2 * done + 1, 8), jobs - done);
        await_ready((unsigned)ready, done - 1 + ready);
    }
}

TEST(in_a_queue_only_a_clone_that_has_had_its_time_makes_way)
{
    assert_int_equal(ready_pool_open_for_queue(&pool, 1, &(struct error){""}), 0);
    for (int i = 0; i < TEMPLATES; i++)
        run_job(i, 100);
    await_ready(8, 8);
    for (int i = 0; i < 8; i++)
        assert_int_equal(machines[i].destructions, 0);
    now_ns += NS_PER_SECOND;
    machines[6].is_dead = machines[7].is_dead = true;
    assert_false(run_job(2, 100));
    await_ready(8, 11);
    assert_int_equal(machines[0].destructions, 1);
}

static void *run_many(void *first)
{
    for (int round = 0; round < ROUNDS; round++) {
        run_job(((int)(intptr_t)first + round / 7) % TEMPLATES, (uint64_t)round % 5);
        now_ns += 10 * NS_PER_MS;
        if (ready_pool_count(pool) > 5)
            abort();
        sched_yield();
    }
    return NULL;
}

TEST(threads_share_it_and_no_clone_serves_two_jobs_or_another_template)
{
    assert_int_equal(ready_pool_open(&pool, 5, &(struct error){""}), 0);
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_many, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    while (ready_pool_count(pool) == 0)
        sched_yield();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(the_pool_deepens_only_while_jobs_come_quickly),
        WITH_FIXTURE(a_dead_clone_is_passed_over),
        WITH_FIXTURE(no_clone_keeps_an_evicted_template_on_the_disk),
        WITH_FIXTURE(a_queue_makes_no_clone_in_vain),
        WITH_FIXTURE(in_a_queue_only_a_clone_that_has_had_its_time_makes_way),
        WITH_FIXTURE(threads_share_it_and_no_clone_serves_two_jobs_or_another_template),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
