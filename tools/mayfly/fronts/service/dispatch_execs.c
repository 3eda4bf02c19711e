/* When execs start. Their sandboxes have been paid for, so they take no slot of the host's. What is
 * bounded here is their cost to the service: a thread, some descriptors and the request each. */
#include <string.h>
#include <sys/resource.h>

#include "mayfly/fronts/service/queue_state.h"
#include "vmm/base/units.h"

/* Each of these rises with --jobs. */
#define MAX_EXECS_PER_SANDBOX 32
#define DEFAULT_EXECS_PER_TENANT 64
#define MAX_EXECS 1024

#define DESCRIPTORS_PER_EXEC 32 /* leaves most to clients and jobs */
#define MAX_REQUEST_BYTES_PER_TENANT (16 * MIB)

uint64_t execs_capacity(uint64_t slots)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return MAX(MIN(limit.rlim_cur / DESCRIPTORS_PER_EXEC, MAX_EXECS), 2 * slots);
}

static struct exec_line *find_line(const struct queue_lane *lane, const char *sandbox)
{
    struct exec_line *line = TAILQ_FIRST(&lane->lines);
    while (line && strcmp(line->sandbox, sandbox) != 0)
        line = TAILQ_NEXT(line, link);
    return line;
}

int execs_join_line(struct live_job *job)
{
    if (!job->stored.sandbox[0])
        return 0;
    if (!(job->line = find_line(job->lane, job->stored.sandbox))) {
        if (!(job->line = calloc(1, sizeof *job->line)))
            return -ENOMEM;
        memcpy(job->line->sandbox, job->stored.sandbox, sizeof job->line->sandbox);
        TAILQ_INIT(&job->line->waiting);
        TAILQ_INSERT_HEAD(&job->lane->lines, job->line, link);
    }
    job->line->jobs++;
    return 0;
}

void execs_leave_line(struct live_job *job)
{
    struct exec_line *line = TAKE(job->line);
    if (!line || --line->jobs > 0)
        return;
    TAILQ_REMOVE(&job->lane->lines, line, link);
    free(line);
}

static uint64_t tenants_quota(const struct queue *queue, const struct queue_lane *lane)
{
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(queue->service);
    uint64_t quota = policy_quotas(policy, lane->tenant).execs;
    return quota != NO_QUOTA ? quota : MAX(DEFAULT_EXECS_PER_TENANT, queue->load.slots);
}

/* A tenant may always run one, and beyond that half of what the others leave. */
static bool has_room(const struct queue *queue, const struct queue_lane *lane,
                     const struct exec_line *line, const struct stored_job *job)
{
    if (lane->execs == 0)
        return true;
    return (!line || line->running < MAX(MAX_EXECS_PER_SANDBOX, queue->load.slots)) &&
           queue->execs + lane->execs < queue->max_execs &&
           lane->exec_bytes + (uint64_t)job->memory_bytes <= MAX_REQUEST_BYTES_PER_TENANT &&
           lane->execs < tenants_quota(queue, lane);
}

bool execs_have_room(const struct queue *queue, const struct queue_lane *lane,
                     const struct stored_job *job)
{
    const struct exec_line *line = find_line(lane, job->sandbox);
    return (!line || line->jobs == line->running) && has_room(queue, lane, line, job);
}

struct live_job *execs_next(struct queue *queue, struct queue_lane *lane)
{
    for (struct exec_line *line = TAILQ_FIRST(&lane->lines); line; line = TAILQ_NEXT(line, link)) {
        struct live_job *job = queue_first_due(&line->waiting);
        if (job && has_room(queue, lane, line, &job->stored) &&
            storage_lets_start(queue->service, &job->stored))
            return job;
    }
    return NULL;
}

void execs_count(struct live_job *job, int change)
{
    struct queue_lane *lane = job->lane;
    job->queue->execs += (uint64_t)change;
    job->line->running += (uint64_t)change;
    lane->execs += (uint64_t)change;
    lane->exec_bytes += (uint64_t)(change * job->stored.memory_bytes);
    if (change < 0)
        return;
    /* A tenant's sandboxes take turns. */
    TAILQ_REMOVE(&lane->lines, job->line, link);
    TAILQ_INSERT_TAIL(&lane->lines, job->line, link);
}
