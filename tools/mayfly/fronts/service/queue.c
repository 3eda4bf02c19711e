#include <search.h>
#include <string.h>
#include <sys/eventfd.h>

#include "mayfly/fronts/service/queue_state.h"
#include "mayfly/policy/approval.h"
#include "vmm/base/io.h"

struct queue *queue_create(struct service *service, job_worker *work, uint64_t slots,
                           uint64_t memory_bytes)
{
    struct queue *queue = malloc(sizeof *queue);
    if (!queue)
        return NULL;
    *queue = (struct queue){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .unpaused = PTHREAD_COND_INITIALIZER,
        .max_execs = execs_capacity(slots),
        .service = service,
        .work = work,
        .load = {.slots = slots, .memory_bytes = memory_bytes},
    };
    TAILQ_INIT(&queue->held);
    TAILQ_INIT(&queue->settled);
    TAILQ_INIT(&queue->working);
    return queue;
}

void queue_destroy(struct queue *queue)
{
    if (!queue)
        return;
    tdestroy(queue->by_id, free);
    for (struct queue_lane *lane; (lane = LIST_FIRST(&queue->lanes)); free(lane)) {
        LIST_REMOVE(lane, link);
        for (struct exec_line *line = TAILQ_FIRST(&lane->lines), *next; line; line = next) {
            next = TAILQ_NEXT(line, link);
            free(line);
        }
    }
    free(queue);
}

static int compare_ids(const void *one, const void *other)
{
    return strcmp(((const struct live_job *)one)->stored.id.text,
                  ((const struct live_job *)other)->stored.id.text);
}

struct live_job *queue_find(struct queue *queue, const char *id)
{
    struct live_job wanted;
    if (strlen(id) >= sizeof wanted.stored.id.text)
        return NULL;
    strcpy(wanted.stored.id.text, id);
    struct live_job **found = tfind(&wanted, &queue->by_id, compare_ids);
    return found ? *found : NULL;
}

static struct job_list *waiting_list(struct live_job *job)
{
    return job->line ? &job->line->waiting : &job->lane->waiting;
}

struct live_job *queue_first_due(const struct job_list *list)
{
    struct live_job *job = TAILQ_FIRST(list);
    return job && (!job->due_ns || job->due_ns <= monotonic_ns()) ? job : NULL;
}

static void count(struct live_job *job, int change)
{
    struct queue *queue = job->queue;
    if (job->list == &queue->held)
        queue->load.pending_approval += (uint64_t)change;
    else if (job->list == waiting_list(job))
        queue->load.queued += (uint64_t)change;
}

void queue_move(struct live_job *job, struct job_list *list)
{
    if (job->list) {
        count(job, -1);
        TAILQ_REMOVE(job->list, job, link);
    }
    if ((job->list = list)) {
        TAILQ_INSERT_TAIL(list, job, link);
        count(job, 1);
    }
}

static struct queue_lane *open_lane(struct queue *queue, const char *tenant)
{
    struct queue_lane *lane = LIST_FIRST(&queue->lanes);
    while (lane && strcmp(lane->tenant, tenant) != 0)
        lane = LIST_NEXT(lane, link);
    if (lane || !(lane = calloc(1, sizeof *lane)))
        return lane;
    snprintf(lane->tenant, sizeof lane->tenant, "%s", tenant);
    TAILQ_INIT(&lane->waiting);
    TAILQ_INIT(&lane->paused);
    TAILQ_INIT(&lane->lines);
    lane->share = share_join(queue->turns);
    LIST_INSERT_HEAD(&queue->lanes, lane, link);
    return lane;
}

static void close_lane_if_empty(struct queue_lane *lane)
{
    if (lane->jobs > 0)
        return;
    LIST_REMOVE(lane, link);
    free(lane);
}

static int enter_lane(struct queue_lane *lane, struct queue *queue, const struct stored_job *stored,
                      uint64_t max_waiting, struct live_job **entered)
{
    uint64_t started = lane->share.running + lane->paused_count + lane->execs;
    if (lane->jobs - started >= max_waiting && !dispatch_has_room(queue, lane, stored))
        return -EDQUOT;
    AUTO_FREE struct live_job *job = malloc(sizeof *job);
    if (!job)
        return -ENOMEM;
    *job = (struct live_job){.stored = *stored, .cancel_fd = -1, .queue = queue, .lane = lane};
    TRY(execs_join_line(job));
    if (!tsearch(job, &queue->by_id, compare_ids)) {
        execs_leave_line(job);
        return -ENOMEM;
    }
    lane->jobs++;
    *entered = TAKE(job);
    return 0;
}

int queue_enter(struct queue *queue, const struct stored_job *stored, uint64_t max_waiting,
                struct live_job **job)
{
    LOCKED(&queue->lock);
    struct queue_lane *lane = open_lane(queue, stored->tenant);
    if (!lane)
        return -ENOMEM;
    int status = enter_lane(lane, queue, stored, max_waiting, job);
    close_lane_if_empty(lane);
    return status;
}

static void put(struct live_job *job, struct job_list *list)
{
    storage_release(&job->promise);
    dispatch_free_slot(job);
    close_fd(&job->cancel_fd);
    job->queued_ns = monotonic_ns();
    queue_move(job, job->is_cancelled ? &job->queue->settled : list);
    dispatch_jobs(job->queue);
}

void queue_offer(struct live_job *job)
{
    LOCKED(&job->queue->lock);
    put(job, waiting_list(job));
}

void queue_defer(struct live_job *job, int64_t delay_ns)
{
    LOCKED(&job->queue->lock);
    struct job_list *list = waiting_list(job);
    struct live_job *later = TAILQ_FIRST(list);
    while (later && later->stored.number < job->stored.number)
        later = TAILQ_NEXT(later, link);
    storage_release(&job->promise);
    dispatch_free_slot(job);
    close_fd(&job->cancel_fd);
    job->due_ns = monotonic_ns() + delay_ns;
    queue_move(job, job->is_cancelled ? &job->queue->settled : list);
    if (later && job->list == list) {
        TAILQ_REMOVE(list, job, link);
        TAILQ_INSERT_BEFORE(later, job, link);
    }
    dispatch_jobs(job->queue);
}

void queue_hold(struct live_job *job)
{
    LOCKED(&job->queue->lock);
    put(job, &job->queue->held);
}

void queue_drop(struct live_job *job)
{
    struct queue *queue = job->queue;
    LOCKED(&queue->lock);
    watchers_release(job);
    storage_release(&job->promise);
    dispatch_free_slot(job);
    queue_move(job, NULL);
    tdelete(job, &queue->by_id, compare_ids);
    execs_leave_line(job);
    job->lane->jobs--;
    close_lane_if_empty(job->lane);
    close_fd(&job->cancel_fd);
    free(job);
    dispatch_jobs(queue);
}

void queue_dispatch(struct queue *queue)
{
    LOCKED(&queue->lock);
    dispatch_jobs(queue);
}

static void list_held(struct queue *queue, struct texts *ids)
{
    LOCKED(&queue->lock);
    for (struct live_job *job = TAILQ_FIRST(&queue->held); job; job = TAILQ_NEXT(job, link))
        texts_add(ids, job->stored.id.text);
}

static struct live_job *take_held(struct queue *queue, const char *id)
{
    LOCKED(&queue->lock);
    struct live_job *job = queue_find(queue, id);
    if (!job || job->list != &queue->held)
        return NULL;
    queue_move(job, NULL);
    return job;
}

static void review(struct queue *queue, const char *id)
{
    enum approval_state state = approval_poll(queue->service->places, id);
    struct live_job *job = state == APPROVAL_PENDING ? NULL : take_held(queue, id);
    if (!job)
        return;
    bool is_refused = state == APPROVAL_DENIED || state == APPROVAL_EXPIRED;
    struct error unused; /* it is only what listings show */
    job_store_set_state(queue->service->store, &job->stored, JOB_QUEUED, &unused);
    LOCKED(&queue->lock);
    put(job, is_refused ? &queue->settled : waiting_list(job));
}

void queue_review_held(struct queue *queue, const char *id)
{
    CLEANUP(texts_free) struct texts ids = {0};
    if (id)
        review(queue, id);
    else
        list_held(queue, &ids);
    for (size_t i = 0; i < ids.count; i++)
        review(queue, ids.items[i]);
}

static void interrupt(struct live_job *job)
{
    eventfd_write(job->cancel_fd, 1);
    dispatch_unpause(job);
}

void queue_cancel(struct queue *queue, const char *id)
{
    LOCKED(&queue->lock);
    struct live_job *job = queue_find(queue, id);
    if (!job)
        return;
    job->is_cancelled = true;
    if (job->list == &queue->working)
        interrupt(job);
    else if (job->list)
        put(job, &queue->settled);
}

static void cancel_listed(struct queue *queue, struct job_list *list, const struct queue_lane *lane)
{
    for (struct live_job *job = TAILQ_FIRST(list), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (job->lane != lane || job->is_cancelled)
            continue;
        job->is_cancelled = true;
        if (list == &queue->working)
            interrupt(job);
        else
            queue_move(job, &queue->settled);
    }
}

void queue_cancel_tenant(struct queue *queue, const char *tenant)
{
    LOCKED(&queue->lock);
    for (struct queue_lane *lane = LIST_FIRST(&queue->lanes); lane; lane = LIST_NEXT(lane, link)) {
        if (strcmp(lane->tenant, tenant) != 0)
            continue;
        cancel_listed(queue, &lane->waiting, lane);
        for (struct exec_line *line = TAILQ_FIRST(&lane->lines); line;
             line = TAILQ_NEXT(line, link))
            cancel_listed(queue, &line->waiting, lane);
        cancel_listed(queue, &queue->held, lane);
        cancel_listed(queue, &queue->working, lane);
    }
    dispatch_jobs(queue);
}

void queue_interrupt(struct queue *queue)
{
    LOCKED(&queue->lock);
    for (struct live_job *job = TAILQ_FIRST(&queue->working); job; job = TAILQ_NEXT(job, link))
        interrupt(job);
}

bool queue_has_workers(struct queue *queue)
{
    return queue->workers > 0;
}

void queue_set_sandboxes(struct queue *queue, uint64_t count, uint64_t memory_bytes)
{
    LOCKED(&queue->lock);
    queue->load.sandboxes = count;
    queue->sandbox_bytes = memory_bytes;
}

struct service_load queue_load(struct queue *queue)
{
    LOCKED(&queue->lock);
    struct service_load load = queue->load;
    load.running = queue->slots_taken + queue->execs;
    for (struct queue_lane *lane = LIST_FIRST(&queue->lanes); lane; lane = LIST_NEXT(lane, link))
        load.running += lane->paused_count;
    load.memory_taken_bytes = queue->job_bytes + queue->sandbox_bytes;
    return load;
}
