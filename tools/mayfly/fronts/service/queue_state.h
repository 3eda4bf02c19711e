/* What queue.c, dispatch*.c and watcher.c share. All of it is under the queue's lock. */
#pragma once

#include "mayfly/common/lock.h"
#include "mayfly/fronts/service/queue.h"
#include "mayfly/run/fair_share.h"

/* A lasting sandbox that has execs. */
struct exec_line {
    TAILQ_ENTRY(exec_line) link;
    char sandbox[NAME_CAPACITY];
    struct job_list waiting;
    uint64_t jobs; /* in any state */
    uint64_t running;
};

/* A tenant that has jobs. */
struct queue_lane {
    LIST_ENTRY(queue_lane) link;
    char tenant[NAME_CAPACITY];
    struct job_list waiting; /* for a slot */
    uint64_t jobs;           /* in any state */
    struct share share;

    /* Jobs that have given up their slots between two cases. They are among the `working`. */
    struct job_list paused;
    uint64_t paused_count;
    bool lets_new_job_pass; /* the next slot goes to one that is waiting, not paused */

    TAILQ_HEAD(, exec_line) lines;
    uint64_t execs;      /* that are running */
    uint64_t exec_bytes; /* of their requests */
};

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t unpaused;
    struct service *service;
    job_worker *work;
    void *by_id; /* for tsearch */
    LIST_HEAD(, queue_lane) lanes;
    struct job_list held;
    struct job_list settled; /* they need a worker, and no slot */
    struct job_list working;
    struct service_load load;
    uint64_t slots_taken;
    uint64_t slots_lent; /* beyond those of `load` */
    uint64_t execs, max_execs;
    uint64_t sandbox_bytes;
    uint64_t job_bytes;
    uint64_t turns;
    _Atomic uint64_t workers;
};

struct live_job *queue_find(struct queue *queue, const char *id);

/* Puts the job at the end of `list`, or in none for NULL. */
void queue_move(struct live_job *job, struct job_list *list);

/* NULL if the list is empty, or its first job has been deferred until later. */
struct live_job *queue_first_due(const struct job_list *list);

/* Whether a new job of this lane would start with no wait. */
bool dispatch_has_room(const struct queue *queue, const struct queue_lane *lane,
                       const struct stored_job *job);
void dispatch_jobs(struct queue *queue);
void dispatch_free_slot(struct live_job *job);

/* Lets a paused job's worker go on. Does nothing to another job. */
void dispatch_unpause(struct live_job *job);

/* How many execs may run at once, for all tenants together. */
uint64_t execs_capacity(uint64_t slots);

/* These two do nothing to a job that is no exec. */
int execs_join_line(struct live_job *job);
void execs_leave_line(struct live_job *job);

bool execs_have_room(const struct queue *queue, const struct queue_lane *lane,
                     const struct stored_job *job);

/* One of the lane's that can start now, or NULL. */
struct live_job *execs_next(struct queue *queue, struct queue_lane *lane);

/* With 1 as it starts, and -1 as it ends. */
void execs_count(struct live_job *job, int change);

void watchers_release(struct live_job *job);
