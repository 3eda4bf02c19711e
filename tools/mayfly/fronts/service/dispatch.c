/* Gives the queue's jobs their slots and threads. */
#include <sys/eventfd.h>

#include "mayfly/fronts/service/queue_state.h"
#include "mayfly/run/capacity.h"

/* A burst of cancellations or expiries must not take a thread each. */
#define MAX_SLOTLESS_WORKERS 16

static bool is_below_quota(const struct queue *queue, const struct queue_lane *lane)
{
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(queue->service);
    return lane->share.running < policy_quotas(policy, lane->tenant).running;
}

static bool host_has_room(const struct queue *queue, uint64_t memory_bytes)
{
    return queue->load.running < queue->load.slots &&
           capacity_fits(queue->load.memory_bytes, queue->job_bytes, queue->sandbox_bytes,
                         memory_bytes);
}

bool dispatch_has_room(const struct queue *queue, const struct queue_lane *lane,
                       uint64_t memory_bytes)
{
    return lane->jobs == lane->share.running && is_below_quota(queue, lane) &&
           host_has_room(queue, memory_bytes);
}

static struct queue_lane *next_lane(struct queue *queue)
{
    struct queue_lane *best = NULL;
    for (struct queue_lane *lane = LIST_FIRST(&queue->lanes); lane; lane = LIST_NEXT(lane, link)) {
        /* The newest lane comes first, so of equals the last one wins. */
        bool is_ahead = !best || !share_precedes(&best->share, &lane->share);
        if (!TAILQ_EMPTY(&lane->waiting) && is_ahead && is_below_quota(queue, lane))
            best = lane;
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
    job->lane->share.running++;
    share_take_turn(&job->lane->share, &queue->turns);
    queue->load.running++;
    queue->job_bytes += (uint64_t)job->stored.memory_bytes;
}

void dispatch_free_slot(struct live_job *job)
{
    if (!job->has_slot)
        return;
    job->has_slot = false;
    job->lane->share.running--;
    job->queue->load.running--;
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
    queue_move(job, &job->queue->working);
    return true;
}

static unsigned count_slotless(struct queue *queue)
{
    unsigned count = 0;
    for (struct live_job *job = TAILQ_FIRST(&queue->working); job; job = TAILQ_NEXT(job, link))
        count += !job->has_slot;
    return count;
}

void dispatch_jobs(struct queue *queue)
{
    if (!queue->service->is_working)
        return;
    while (!TAILQ_EMPTY(&queue->settled) && count_slotless(queue) < MAX_SLOTLESS_WORKERS)
        if (!start_worker(TAILQ_FIRST(&queue->settled)))
            return;
    for (struct queue_lane *lane; !queue->service->draining && (lane = next_lane(queue));) {
        struct live_job *job = TAILQ_FIRST(&lane->waiting);
        /* Letting smaller jobs pass would starve a large one. */
        if (!host_has_room(queue, (uint64_t)job->stored.memory_bytes))
            return;
        take_slot(job);
        if (!start_worker(job))
            return;
    }
}
