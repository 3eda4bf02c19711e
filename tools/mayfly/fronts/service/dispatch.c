/* Gives the queue's jobs their slots and threads. */
#include <sys/eventfd.h>

#include "mayfly/fronts/service/queue_state.h"
#include "mayfly/fronts/service/storage.h"
#include "mayfly/run/capacity.h"
#include "vmm/base/io.h"

/* A burst of cancellations or expiries must not take a thread each. */
#define MAX_SLOTLESS_WORKERS 16

/* How long a job with cases keeps its slot from its own tenant's other jobs. */
#define TIME_SLICE_NS NS_PER_SECOND

/* Jobs that slept may all wake at once, and each is then slowed by this much. */
#define MAX_JOBS_PER_SLOT 16

/* A paused job counts, so it needs no leave to go on. */
static bool is_below_quota(const struct queue *queue, const struct queue_lane *lane)
{
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(queue->service);
    return lane->share.running + lane->paused_count < policy_quotas(policy, lane->tenant).running;
}

static bool host_has_room(const struct queue *queue, uint64_t memory_bytes)
{
    return queue->slots_taken < queue->load.slots + queue->slots_lent &&
           capacity_fits(queue->load.memory_bytes, queue->job_bytes, queue->sandbox_bytes,
                         memory_bytes);
}

bool dispatch_has_room(const struct queue *queue, const struct queue_lane *lane,
                       const struct stored_job *job)
{
    if (!storage_lets_start(queue->service, job))
        return false;
    if (job->sandbox[0])
        return execs_have_room(queue, lane, job);
    return lane->jobs == lane->share.running + lane->execs && is_below_quota(queue, lane) &&
           host_has_room(queue, (uint64_t)job->memory_bytes);
}

/* Each paused job keeps a thread and its results so far, so no more pause than there are slots. */
static struct live_job *next_job(const struct queue *queue, const struct queue_lane *lane)
{
    struct live_job *paused = TAILQ_FIRST(&lane->paused);
    bool may_pass = !paused || (lane->lets_new_job_pass && lane->paused_count <= queue->load.slots);
    struct live_job *waiting =
        may_pass && !queue->service->draining ? queue_first_due(&lane->waiting) : NULL;
    bool may_start = waiting && is_below_quota(queue, lane) &&
                     storage_lets_start(queue->service, &waiting->stored);
    return may_start ? waiting : paused;
}

static struct live_job *next_in_turn(struct queue *queue)
{
    struct live_job *best = NULL;
    for (struct queue_lane *lane = LIST_FIRST(&queue->lanes); lane; lane = LIST_NEXT(lane, link)) {
        /* The newest lane comes first, so of equals the last one wins. */
        bool is_ahead = !best || !share_precedes(&best->lane->share, &lane->share);
        if (is_ahead)
            best = next_job(queue, lane) ?: best;
    }
    return best;
}

static void *run_worker(void *context)
{
    struct live_job *job = context;
    struct queue *queue = job->queue;
    queue->work(queue->service, job);
    queue->workers--;
    return NULL;
}

static void take_slot(struct live_job *job)
{
    struct queue *queue = job->queue;
    job->has_slot = true;
    if (job->line) {
        execs_count(job, 1);
        return;
    }
    job->slot_taken_ns = monotonic_ns();
    job->lane->lets_new_job_pass = false;
    job->lane->share.running++;
    share_take_turn(&job->lane->share, &queue->turns);
    queue->slots_taken++;
    queue->job_bytes += (uint64_t)job->stored.memory_bytes;
}

void dispatch_free_slot(struct live_job *job)
{
    if (!job->has_slot)
        return;
    job->has_slot = false;
    if (job->line) {
        execs_count(job, -1);
        return;
    }
    job->lane->share.running--;
    job->queue->slots_taken--;
    /* It may have been a sleeper, whose place a job that computes must not inherit. */
    if (job->queue->slots_lent > 0 && monotonic_ns() - job->slot_taken_ns >= TIME_SLICE_NS)
        job->queue->slots_lent--;
    job->queue->job_bytes -= (uint64_t)job->stored.memory_bytes;
}

/* A job that gets no thread stays where it is, and upkeep tries again. */
static bool start_worker(struct live_job *job)
{
    pthread_t thread;
    job->cancel_fd = eventfd(0, EFD_CLOEXEC);
    job->queue->workers++;
    if (job->cancel_fd < 0 || pthread_create(&thread, NULL, run_worker, job) != 0) {
        job->queue->workers--;
        close_fd(&job->cancel_fd);
        dispatch_free_slot(job);
        return false;
    }
    pthread_detach(thread);
    if (job->has_slot)
        storage_promise(job->queue->service, &job->stored, &job->promise);
    queue_move(job, &job->queue->working);
    return true;
}

static unsigned count_slotless(struct queue *queue)
{
    unsigned count = 0;
    for (struct live_job *job = TAILQ_FIRST(&queue->working); job; job = TAILQ_NEXT(job, link))
        count += !job->has_slot && !job->is_paused;
    return count;
}

void dispatch_unpause(struct live_job *job)
{
    if (!job->is_paused)
        return;
    job->is_paused = false;
    job->lane->paused_count--;
    TAILQ_REMOVE(&job->lane->paused, job, pause_link);
    pthread_cond_broadcast(&job->queue->unpaused);
}

static bool start_execs(struct queue *queue)
{
    for (struct queue_lane *lane = LIST_FIRST(&queue->lanes); lane; lane = LIST_NEXT(lane, link)) {
        for (struct live_job *job; (job = execs_next(queue, lane));) {
            take_slot(job);
            if (!start_worker(job))
                return false;
        }
    }
    return true;
}

void dispatch_jobs(struct queue *queue)
{
    if (!queue->service->is_working)
        return;
    while (!TAILQ_EMPTY(&queue->settled) && count_slotless(queue) < MAX_SLOTLESS_WORKERS)
        if (!start_worker(TAILQ_FIRST(&queue->settled)))
            return;
    if (!queue->service->draining && !start_execs(queue))
        return;
    for (struct live_job *job; (job = next_in_turn(queue));) {
        /* Letting smaller jobs pass would starve a large one. */
        if (!host_has_room(queue, (uint64_t)job->stored.memory_bytes))
            return;
        take_slot(job);
        if (job->is_paused)
            dispatch_unpause(job);
        else if (!start_worker(job))
            return;
    }
}

void queue_lend_slots(struct queue *queue, double busy_slots)
{
    LOCKED(&queue->lock);
    int64_t slots = (int64_t)queue->load.slots;
    int64_t idle = busy_slots < 0 ? 0 : slots - (int64_t)(busy_slots + 0.5);
    int64_t lent = (int64_t)queue->slots_taken + (idle > 0 ? idle : -1) - slots;
    queue->slots_lent = (uint64_t)MAX(MIN(lent, (MAX_JOBS_PER_SLOT - 1) * slots), 0);
}

void queue_yield(struct live_job *job)
{
    struct queue *queue = job->queue;
    struct queue_lane *lane = job->lane;
    LOCKED(&queue->lock);
    if (job->line || job->is_cancelled || !queue->service->is_working)
        return;
    int64_t taken_ns = job->slot_taken_ns;
    bool is_slice_over = monotonic_ns() - taken_ns >= TIME_SLICE_NS;
    dispatch_free_slot(job);
    job->is_paused = true;
    lane->paused_count++;
    lane->lets_new_job_pass |= is_slice_over;
    if (is_slice_over)
        TAILQ_INSERT_TAIL(&lane->paused, job, pause_link);
    else
        TAILQ_INSERT_HEAD(&lane->paused, job, pause_link);
    dispatch_jobs(queue);
    while (job->is_paused)
        pthread_cond_wait(&queue->unpaused, &queue->lock);
    /* The slice goes on, or frequent turns of other tenants would keep it from ever ending. */
    if (!is_slice_over)
        job->slot_taken_ns = taken_ns;
}
