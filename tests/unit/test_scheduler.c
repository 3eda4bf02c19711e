/* The batch's scheduler under ThreadSanitizer, with work that only keeps count. */
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/fronts/batch/scheduler.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define JOBS 400
#define SLOTS 4
#define MEMORY 10
#define TENANTS 3
#define MAX_RUNNING 2

static struct scheduler scheduler;
static struct places places;
static atomic_int finished[JOBS], running, running_for[TENANTS], memory_in_use;
static atomic_bool broke_a_limit;
static uint64_t seen_waiting[JOBS];

static void take(atomic_int *in_use, int amount, int max)
{
    if (atomic_fetch_add(in_use, amount) + amount > max)
        broke_a_limit = true;
}

/* Every fifth job is first held for approval. */
static void count_work(struct batch_task *task, void *unused)
{
    (void)unused;
    uint64_t line = task->job.line;
    take(&running, 1, SLOTS);
    take(&running_for[line % TENANTS], 1, MAX_RUNNING);
    take(&memory_in_use, (int)task->job.memory_bytes, MEMORY);
    sched_yield();
    if (line % 5 == 0 && !task->held_id[0]) {
        task->is_held = true;
        strcpy(task->held_id, "held");
    } else if (memcmp(task->text, &line, sizeof line) == 0) {
        finished[line]++;
    }
    memory_in_use -= (int)task->job.memory_bytes;
    running_for[line % TENANTS]--;
    running--;
}

static void wait_for_cancel(struct batch_task *task, void *unused)
{
    (void)unused;
    seen_waiting[task->job.line] = task->jobs_waiting;
    running++;
    poll(&(struct pollfd){.fd = scheduler.cancel_fd, .events = POLLIN}, 1, -1);
    finished[task->job.line]++;
}

static void *add_jobs(void *unused)
{
    for (uint64_t line = 0; line < JOBS; line++) {
        char tenant[] = {(char)('a' + line % TENANTS), '\0'};
        const struct queued_job job = {.line = line,
                                       .memory_bytes = 1 + line % 4,
                                       .max_running = MAX_RUNNING,
                                       .text_size = sizeof line};
        if (scheduler_add(&scheduler, tenant, &job, (const char *)&line) < 0)
            break;
    }
    scheduler_end_input(&scheduler);
    return unused;
}

static void open_scheduler(void (*work)(struct batch_task *, void *), uint64_t backlog_bytes)
{
    scheduler =
        (struct scheduler){.capacity = {.slots = SLOTS, .memory_bytes = MEMORY}, .work = work};
    assert_int_equal(scheduler_open(&scheduler, &places, backlog_bytes, &(struct error){""}), 0);
}

static bool is_idle(int timeout_ms)
{
    return poll(&(struct pollfd){.fd = scheduler.idle_fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

static bool approve(const char *held_id, void *unused)
{
    (void)unused;
    return strcmp(held_id, "held") == 0;
}

static int set_up(void **unused)
{
    (void)unused;
    memset(finished, 0, sizeof finished);
    running = 0;
    strcpy(places.state.text, "/tmp/mayfly-test-XXXXXX");
    return mkdtemp(places.state.text) ? 0 : -1;
}

static int tear_down(void **unused)
{
    (void)unused;
    scheduler_close(&scheduler);
    struct path scratch;
    path_format(&scratch, &(struct error){""}, "%s/" SCRATCH_FOLDER, places.state.text);
    rmdir(scratch.text);
    return rmdir(places.state.text);
}

TEST(each_job_runs_once_within_every_limit_while_others_are_added_and_woken)
{
    open_scheduler(count_work, 2 * KIB);
    pthread_t reader;
    assert_int_equal(pthread_create(&reader, NULL, add_jobs, NULL), 0);
    scheduler_start(&scheduler);
    while (!is_idle(1))
        scheduler_wake(&scheduler, approve);
    pthread_join(reader, NULL);
    assert_false(broke_a_limit);
    for (int line = 0; line < JOBS; line++)
        assert_int_equal(finished[line], 1);
}

TEST(a_stop_ends_the_running_jobs_and_frees_a_reader_that_waits_for_room)
{
    open_scheduler(wait_for_cancel, 2 * KIB);
    pthread_t reader;
    assert_int_equal(pthread_create(&reader, NULL, add_jobs, NULL), 0);
    scheduler_start(&scheduler);
    while (running < SLOTS)
        sched_yield();
    scheduler_stop(&scheduler, "enough");
    pthread_join(reader, NULL);
    assert_true(is_idle(-1));
    assert_string_equal(scheduler.why_stopped.text, "enough");
    int total = 0;
    for (int line = 0; line < JOBS; line++)
        total += finished[line];
    assert_int_equal(total, SLOTS);
}

TEST(a_job_is_told_how_many_wait_for_a_slot)
{
    open_scheduler(wait_for_cancel, MIB);
    add_jobs(NULL);
    while (running < SLOTS)
        sched_yield();
    scheduler_stop(&scheduler, "enough");
    assert_true(is_idle(-1));
    for (int line = 0; line < SLOTS; line++)
        assert_int_equal(seen_waiting[line], JOBS - SLOTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(each_job_runs_once_within_every_limit_while_others_are_added_and_woken),
        WITH_FIXTURE(a_stop_ends_the_running_jobs_and_frees_a_reader_that_waits_for_room),
        WITH_FIXTURE(a_job_is_told_how_many_wait_for_a_slot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
