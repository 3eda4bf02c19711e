/* What queue.c, dispatch.c and watcher.c share. All of it is under the queue's lock. */
#pragma once

#include "mayfly/common/lock.h"
#include "mayfly/fronts/service/queue.h"
#include "mayfly/run/fair_share.h"

/* A tenant that has jobs. */
struct queue_lane {
    LIST_ENTRY(queue_lane) link;
    char tenant[NAME_CAPACITY];
    struct job_list waiting;
    uint64_t jobs; /* in any state */
    struct share share;
};

struct queue {
    pthread_mutex_t lock;
    struct service *service;
    job_worker *work;
    void *by_id; /* for tsearch */
    LIST_HEAD(, queue_lane) lanes;
    struct job_list held;
    struct job_list settled; /* they need a worker, and no slot */
    struct job_list working;
    struct service_load load;
    uint64_t sandbox_bytes;
    uint64_t job_bytes;
    uint64_t turns;
    _Atomic uint64_t workers;
};

struct live_job *queue_find(struct queue *queue, const char *id);

/* Puts the job at the end of `list`, or in none for NULL. */
void queue_move(struct live_job *job, struct job_list *list);

/* Whether a new job of this lane would start with no wait. */
bool dispatch_has_room(const struct queue *queue, const struct queue_lane *lane,
                       uint64_t memory_bytes);
void dispatch_jobs(struct queue *queue);
void dispatch_free_slot(struct live_job *job);

void watchers_release(struct live_job *job);
