/* Gives each job of the backlog a thread of its own, once a slot and its memory are free. A job
 * that is held for approval gives up both. All but open and close are safe from any thread. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "mayfly/fronts/batch/backlog.h"
#include "mayfly/run/capacity.h"

enum task_state {
    TASK_RUNNING, /* has a slot */
    TASK_PAUSED,  /* has none: it is between two cases, and its thread waits */
    TASK_HELD,    /* has none, nor a thread: it is held for approval */
};

/* A job that has been taken from the backlog. */
struct batch_task {
    struct scheduler *scheduler;
    struct backlog_lane *lane;
    enum task_state state;
    uint64_t jobs_waiting; /* those that no slot was free for, when it started */
    /* If the work returns with `is_held` set, it is called again once scheduler_wake says so. */
    bool is_held;
    char held_id[33]; /* the work's own, and at first empty */
    TAILQ_ENTRY(batch_task) in_line;
    struct queued_job job;
    char text[];
};

struct scheduler {
    /* The caller sets these, and leaves the rest as zeros. */
    struct capacity capacity;
    int64_t host_timeout_ns;
    void (*work)(struct batch_task *task, void *context);
    void *context;

    int cancel_fd; /* readable once it has been stopped */
    int idle_fd;   /* readable once all work is over */
    struct error why_stopped;
    bool memory_held_back; /* a slot was free, and a job had to wait for memory */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct backlog backlog;
    uint64_t tasks[TASK_HELD + 1]; /* in each state */
    TAILQ_HEAD(task_list, batch_task) held, woken, paused;
    int64_t stalled_ns; /* since when the host has had no thread or memory for a job, or 0 */
    uint64_t held_bytes;
    uint64_t memory_bytes;
    bool is_open;
    bool has_started;
    bool has_had_thread;
    bool input_ended;
    bool is_stopped;
};

int scheduler_open(struct scheduler *scheduler, const struct places *places, uint64_t backlog_bytes,
                   struct error *error);

/* Until this is called jobs only gather, so that the first tenant does not get every slot. */
void scheduler_start(struct scheduler *scheduler);

/* Waits while the backlog is full. -ECANCELED if the scheduler has stopped. */
int scheduler_add(struct scheduler *scheduler, const char *tenant, const struct queued_job *job,
                  const char *text);

void scheduler_end_input(struct scheduler *scheduler);

/* Starts no more jobs, and cancels those that run. The first reason is kept. */
void scheduler_stop(struct scheduler *scheduler, const char *why);

/* Only once `idle_fd` is readable, or if no job was added. */
void scheduler_close(struct scheduler *scheduler);

/* For the thread of a task that has no sandbox at the moment: lets other tenants have their turns.
 * Returns once it has its slot again, or the scheduler has stopped. */
void batch_task_yield(struct batch_task *task);

/* Asks about the held jobs in turn, a few hundred a call. Those that are `ready` get the next
 * slots, ahead of the backlog. For one thread only. */
void scheduler_wake(struct scheduler *scheduler, bool (*ready)(const char *held_id, void *context));
