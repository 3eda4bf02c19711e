/* The jobs that are not done, and who runs next.
 *
 * A job is in one of the queue's lists, or is held by one thread, which must pass it on with
 * queue_offer, queue_defer, queue_hold or queue_drop. */
#pragma once

#include <sys/queue.h>

#include "mayfly/fronts/service/job_store.h"
#include "mayfly/fronts/service/service.h"
#include "mayfly/fronts/service/storage.h"

/* Starts as WATCHER_NONE. Its `fd` is an eventfd, written whenever there is news of the job. */
struct watcher {
    LIST_ENTRY(watcher) link;
    struct queue *queue;
    struct live_job *job; /* NULL once the job has left the queue */
    bool wants_output;
    int fd;
};

#define WATCHER_NONE ((struct watcher){.fd = -1})

TAILQ_HEAD(job_list, live_job);

struct live_job {
    struct stored_job stored; /* its holder's to change */
    int64_t queued_ns;
    bool has_slot; /* for an exec, a place among its tenant's execs */
    int cancel_fd; /* once it has been given to a worker */
    atomic_bool is_cancelled;

    /* host_fault.c's. */
    struct failures failures;
    bool awaits_host;

    /* The queue's own. */
    TAILQ_ENTRY(live_job) link;
    struct job_list *list; /* that it is in, or NULL */
    struct queue *queue;
    struct queue_lane *lane;
    struct exec_line *line; /* if it is an exec */
    int64_t due_ns;         /* it does not start before this */
    int64_t slot_taken_ns;
    bool is_paused;
    TAILQ_ENTRY(live_job) pause_link;
    struct storage_promise promise;
    LIST_HEAD(, watcher) watchers;
    struct blob output[2]; /* shared with the worker */
};

/* Called on a new thread, which then holds the job. One with no slot must not get as far as a
 * sandbox: it was cancelled, or is expected to be refused. */
typedef void job_worker(struct service *service, struct live_job *job);

/* NULL if memory ran out. Nothing starts before queue_dispatch. */
struct queue *queue_create(struct service *service, job_worker *work, uint64_t slots,
                           uint64_t memory_bytes);

/* For a queue with no workers or watchers. */
void queue_destroy(struct queue *queue);

/* The caller then holds the job. -EDQUOT if the tenant has `max_waiting` that are queued or held,
 * and this one would have to wait too. */
int queue_enter(struct queue *queue, const struct stored_job *stored, uint64_t max_waiting,
                struct live_job **job);

void queue_offer(struct live_job *job); /* to wait for a slot */
void queue_hold(struct live_job *job);  /* to wait for an approver */
void queue_drop(struct live_job *job);  /* once its result is stored, or never will be */

/* To wait again, in its old place. For `delay_ns` neither it nor those behind it start. */
void queue_defer(struct live_job *job, int64_t delay_ns);

/* For the worker of a job that has no sandbox at the moment: lets those whose turn it is have its
 * slot and memory. Returns once it has them again, or its `cancel_fd` is readable. */
void queue_yield(struct live_job *job);

/* Starts whatever can start. The queue does so itself, but for changes outside it. */
void queue_dispatch(struct queue *queue);

/* Lets more jobs run than there are slots, for as long as those that run leave processors idle.
 * `busy_slots` is the work that was lately done, or negative if that is not known. */
void queue_lend_slots(struct queue *queue, double busy_slots);

/* Passes on the held jobs that have been decided: the one with this id, or all for NULL. */
void queue_review_held(struct queue *queue, const char *id);

/* Returns at once. Does nothing if there is no such job. */
void queue_cancel(struct queue *queue, const char *id);
void queue_cancel_tenant(struct queue *queue, const char *tenant);

/* Stops every running job, without marking it as cancelled. */
void queue_interrupt(struct queue *queue);
bool queue_has_workers(struct queue *queue);

/* Lasting sandboxes take from the memory that jobs can have. */
void queue_set_sandboxes(struct queue *queue, uint64_t count, uint64_t memory_bytes);
struct service_load queue_load(struct queue *queue);

/* For the job's worker. */
void queue_add_output(struct live_job *job, int index, const struct blob *so_far);

/* It is no failure if there is no such job. */
int watcher_start(struct watcher *watcher, struct queue *queue, const char *id);
bool watcher_has_job(struct watcher *watcher);

/* Returns how much there was of a stream's output so far, or -ENOENT if the job has left. */
ssize_t watcher_read(struct watcher *watcher, int index, uint64_t offset, char *to,
                     size_t capacity);

/* Returns 1 for news, 0 after `timeout_ms`, and -ECANCELED once `cancel_fd` is readable. */
int watcher_wait(struct watcher *watcher, int cancel_fd, int timeout_ms);
void watcher_stop(struct watcher *watcher);
