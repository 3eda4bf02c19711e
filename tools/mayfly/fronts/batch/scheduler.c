#include "mayfly/fronts/batch/scheduler.h"

#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "mayfly/common/lock.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define STACK_BYTES (8 * MIB)

/* Held jobs keep their text in memory. Past this, no more are started. */
#define MAX_HELD_BYTES (256 * MIB)
#define ASKED_PER_WAKING 512

/* Paused jobs keep a thread each, and their results so far. */
#define MAX_PAUSED_PER_SLOT 4

int scheduler_open(struct scheduler *scheduler, const struct places *places, uint64_t backlog_bytes,
                   struct error *error)
{
    scheduler->is_open = true;
    TAILQ_INIT(&scheduler->held);
    TAILQ_INIT(&scheduler->woken);
    TAILQ_INIT(&scheduler->paused);
    pthread_mutex_init(&scheduler->lock, NULL);
    pthread_cond_init(&scheduler->changed, NULL);
    scheduler->cancel_fd = eventfd(0, EFD_CLOEXEC);
    scheduler->idle_fd = eventfd(0, EFD_CLOEXEC);
    if (scheduler->cancel_fd < 0 || scheduler->idle_fd < 0)
        return fail_errno(error, "cannot start the batch");
    return backlog_open(&scheduler->backlog, places, backlog_bytes, error);
}

static void stop(struct scheduler *scheduler, const char *why)
{
    if (!scheduler->is_stopped)
        fail(&scheduler->why_stopped, ECANCELED, "%s", why);
    scheduler->is_stopped = true;
    eventfd_write(scheduler->cancel_fd, 1);
    pthread_cond_broadcast(&scheduler->changed);
}

static void stop_for_errno(struct scheduler *scheduler, const char *what, int status)
{
    struct error why;
    fail(&why, -status, "%s: %s", what, strerror(-status));
    stop(scheduler, why.text);
}

/* Adds the task to the figures for its state, or with -1 takes it off them. */
static void count(const struct batch_task *task, int sign)
{
    task->scheduler->tasks[task->state] += (uint64_t)sign;
    if (task->state == TASK_HELD)
        task->scheduler->held_bytes += (uint64_t)sign * (sizeof *task + task->job.text_size);
    if (task->state == TASK_RUNNING) {
        task->lane->share.running += (uint64_t)sign;
        task->scheduler->memory_bytes += (uint64_t)sign * task->job.memory_bytes;
    }
}

static uint64_t free_slots(const struct scheduler *scheduler)
{
    return scheduler->capacity.slots - scheduler->tasks[TASK_RUNNING];
}

static bool has_memory(struct scheduler *scheduler, const struct queued_job *job)
{
    bool fits = capacity_fits(scheduler->capacity.memory_bytes, scheduler->memory_bytes, 0,
                              job->memory_bytes);
    scheduler->memory_held_back |= !fits;
    return fits;
}

static void *run_task(void *argument);

static int start_thread(struct batch_task *task)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    int code = pthread_create(&thread, &attributes, run_task, task);
    pthread_attr_destroy(&attributes);
    return -code;
}

static void move(struct batch_task *task, enum task_state state)
{
    count(task, -1);
    task->state = state;
    count(task, 1);
}

static int restart(struct scheduler *scheduler, struct batch_task *task)
{
    if (!has_memory(scheduler, &task->job))
        return 0;
    task->jobs_waiting = 0;
    move(task, TASK_RUNNING);
    int status = start_thread(task);
    if (status < 0) {
        move(task, TASK_HELD);
        return status;
    }
    TAILQ_REMOVE(&scheduler->woken, task, in_line);
    return 1;
}

/* The paused task that goes ahead of the next job of `lane`, which may be NULL. */
static struct batch_task *choose_paused(const struct scheduler *scheduler,
                                        const struct backlog_lane *lane)
{
    struct batch_task *best = NULL;
    for (struct batch_task *task = TAILQ_FIRST(&scheduler->paused); task;
         task = TAILQ_NEXT(task, in_line))
        if (task->lane->share.running < task->lane->max_running &&
            (!best || share_precedes(&task->lane->share, &best->lane->share)))
            best = task;
    bool has_room =
        scheduler->tasks[TASK_PAUSED] <= MAX_PAUSED_PER_SLOT * scheduler->capacity.slots;
    return best && lane && has_room && share_precedes(&lane->share, &best->lane->share) ? NULL
                                                                                        : best;
}

static void unpause(struct batch_task *task)
{
    TAILQ_REMOVE(&task->scheduler->paused, task, in_line);
    share_take_turn(&task->lane->share, &task->scheduler->backlog.turns);
    move(task, TASK_RUNNING);
}

/* A task that gets no thread is first in line for the next try. */
static int launch(struct scheduler *scheduler, struct batch_task *task)
{
    int status = start_thread(task);
    count(task, 1);
    scheduler->has_had_thread |= status == 0;
    if (status == 0)
        return 1;
    move(task, TASK_HELD);
    TAILQ_INSERT_HEAD(&scheduler->woken, task, in_line);
    return status;
}

/* Returns 1 if it started one. No job overtakes one that waits for memory, which would starve. */
static int start_next(struct scheduler *scheduler)
{
    if (!scheduler->has_started || scheduler->is_stopped || free_slots(scheduler) == 0)
        return 0;
    for (struct batch_task *woken = TAILQ_FIRST(&scheduler->woken); woken;
         woken = TAILQ_NEXT(woken, in_line))
        if (woken->lane->share.running < woken->lane->max_running)
            return restart(scheduler, woken);
    struct backlog_lane *lane =
        scheduler->held_bytes < MAX_HELD_BYTES ? backlog_choose(&scheduler->backlog) : NULL;
    struct batch_task *paused = choose_paused(scheduler, lane);
    if (paused && has_memory(scheduler, &paused->job)) {
        unpause(paused);
        return 1;
    }
    if (paused || !lane)
        return 0;
    struct queued_job job;
    TRY(backlog_peek(&scheduler->backlog, lane, &job));
    if (!has_memory(scheduler, &job))
        return 0;
    AUTO_FREE struct batch_task *task = malloc(sizeof *task + job.text_size);
    if (!task)
        return -ENOMEM;
    *task = (struct batch_task){.scheduler = scheduler, .lane = lane, .job = job};
    uint64_t waiting = scheduler->backlog.waiting;
    task->jobs_waiting = waiting - MIN(waiting, free_slots(scheduler));
    TRY(backlog_take(&scheduler->backlog, lane, &job, task->text));
    return launch(scheduler, TAKE(task));
}

/* Follows every change. */
static void advance(struct scheduler *scheduler)
{
    int status;
    while ((status = start_next(scheduler)) > 0)
        continue;
    int64_t now = monotonic_ns();
    scheduler->stalled_ns = status < 0 ? scheduler->stalled_ns ?: now : 0;
    bool may_pass = (status == -EAGAIN || status == -ENOMEM) && scheduler->has_had_thread;
    if (status < 0 && (!may_pass || now - scheduler->stalled_ns >= scheduler->host_timeout_ns))
        stop_for_errno(scheduler, "cannot start another job", status);
    while (scheduler->is_stopped && !TAILQ_EMPTY(&scheduler->paused))
        unpause(TAILQ_FIRST(&scheduler->paused));
    const uint64_t *tasks = scheduler->tasks;
    bool none_waits = scheduler->backlog.waiting + tasks[TASK_HELD] + tasks[TASK_PAUSED] == 0;
    if (scheduler->input_ended && (scheduler->is_stopped || none_waits) && tasks[TASK_RUNNING] == 0)
        eventfd_write(scheduler->idle_fd, 1);
    pthread_cond_broadcast(&scheduler->changed);
}

static void hold_task(struct batch_task *task)
{
    struct scheduler *scheduler = task->scheduler;
    LOCKED(&scheduler->lock);
    task->is_held = false;
    move(task, TASK_HELD);
    TAILQ_INSERT_TAIL(&scheduler->held, task, in_line);
    advance(scheduler);
}

static void *run_task(void *argument)
{
    AUTO_FREE struct batch_task *task = argument;
    struct scheduler *scheduler = task->scheduler;
    scheduler->work(task, scheduler->context);
    if (task->is_held) {
        hold_task(TAKE(task));
        return NULL;
    }
    LOCKED(&scheduler->lock);
    count(task, -1);
    advance(scheduler);
    return NULL;
}

void scheduler_start(struct scheduler *scheduler)
{
    LOCKED(&scheduler->lock);
    scheduler->has_started = true;
    advance(scheduler);
}

int scheduler_add(struct scheduler *scheduler, const char *tenant, const struct queued_job *job,
                  const char *text)
{
    LOCKED(&scheduler->lock);
    while (!scheduler->is_stopped) {
        int status = backlog_add(&scheduler->backlog, tenant, job, text);
        if (status == 0) {
            advance(scheduler);
            return 0;
        }
        if (status == -EAGAIN)
            pthread_cond_wait(&scheduler->changed, &scheduler->lock);
        else
            stop_for_errno(scheduler, "cannot queue a job in the state folder", status);
    }
    return -ECANCELED;
}

void scheduler_end_input(struct scheduler *scheduler)
{
    LOCKED(&scheduler->lock);
    scheduler->input_ended = scheduler->has_started = true;
    advance(scheduler);
}

void scheduler_stop(struct scheduler *scheduler, const char *why)
{
    LOCKED(&scheduler->lock);
    stop(scheduler, why);
    advance(scheduler);
}

void scheduler_close(struct scheduler *scheduler)
{
    if (!scheduler->is_open)
        return;
    /* The last thread made `idle_fd` readable while it held the lock. */
    pthread_mutex_lock(&scheduler->lock);
    pthread_mutex_unlock(&scheduler->lock);
    TAILQ_CONCAT(&scheduler->held, &scheduler->woken, in_line);
    for (struct batch_task *task = TAILQ_FIRST(&scheduler->held), *next; task; task = next) {
        next = TAILQ_NEXT(task, in_line);
        free(task);
    }
    backlog_close(&scheduler->backlog);
    close_fd(&scheduler->cancel_fd);
    close_fd(&scheduler->idle_fd);
    pthread_cond_destroy(&scheduler->changed);
    pthread_mutex_destroy(&scheduler->lock);
    scheduler->is_open = false;
}

void batch_task_yield(struct batch_task *task)
{
    struct scheduler *scheduler = task->scheduler;
    LOCKED(&scheduler->lock);
    move(task, TASK_PAUSED);
    TAILQ_INSERT_HEAD(&scheduler->paused, task, in_line);
    advance(scheduler);
    while (task->state == TASK_PAUSED)
        pthread_cond_wait(&scheduler->changed, &scheduler->lock);
}

static struct batch_task *take_held(struct scheduler *scheduler)
{
    LOCKED(&scheduler->lock);
    struct batch_task *task = TAILQ_FIRST(&scheduler->held);
    if (task)
        TAILQ_REMOVE(&scheduler->held, task, in_line);
    return task;
}

void scheduler_wake(struct scheduler *scheduler, bool (*ready)(const char *held_id, void *context))
{
    struct task_list asked = TAILQ_HEAD_INITIALIZER(asked), woken = TAILQ_HEAD_INITIALIZER(woken);
    struct batch_task *task;
    for (int i = 0; i < ASKED_PER_WAKING && (task = take_held(scheduler)); i++) {
        struct task_list *line = ready(task->held_id, scheduler->context) ? &woken : &asked;
        TAILQ_INSERT_TAIL(line, task, in_line);
    }
    LOCKED(&scheduler->lock);
    TAILQ_CONCAT(&scheduler->held, &asked, in_line);
    TAILQ_CONCAT(&scheduler->woken, &woken, in_line);
    advance(scheduler);
}
