#include "mayfly/run/pause.h"

#include <poll.h>
#include <stdio.h>

#include "mayfly/policy/admit.h"
#include "mayfly/policy/stop.h"
#include "mayfly/run/lasting_admit.h"
#include "mayfly/sandbox/launch.h"
#include "mayfly/sandbox/paused.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* What a sandbox gets that was paused at the end of its lifetime. */
#define RENEWAL_NS (300 * NS_PER_SECOND)

#define RETRY_MS 20
#define MAX_RETRIES (300 * 1000 / RETRY_MS)

/* For a sandbox that another caller is pausing or resuming. */
static int wait_to_retry(int tries, const struct job_front *front, struct result *result)
{
    if (poll(&(struct pollfd){.fd = front->cancel_fd, .events = POLLIN}, 1, RETRY_MS) > 0)
        return result_fail(result, VERDICT_CANCELLED, "cancelled while waiting for the sandbox");
    if (tries == MAX_RETRIES)
        return result_fail(result, VERDICT_ERROR, "the sandbox is stuck in pausing or resuming");
    return lasting_conclude(result, 0);
}

static bool may_have_paused(int status)
{
    return status == WIRE_WAS_PAUSED || status == -ENOENT;
}

int lasting_pause(const struct job *job, const struct job_front *front, struct result *result)
{
    for (int tries = 0;; tries++) {
        CLEANUP(plan_free) struct plan plan = {0};
        TRY(lasting_find(&plan, job, front, result));
        const struct record *record = &plan.origin->record;
        if (record->is_paused)
            return lasting_conclude(result, 0);
        TRY(result_blame(result, VERDICT_INVALID,
                         paused_check(plan.level, &(struct credentials){0}, &result->message)));
        if (!record->seed[0])
            TRY(result_blame(result, VERDICT_INVALID,
                             record_check_agent(record, "pause", &result->message)));
        if (tries == 0)
            TRY(lasting_record(job, front, "pause", NULL, result));
        AUTO_CLOSE int keeper =
            wire_call(front->places, &record->id, WIRE_PAUSE, NULL, front->cancel_fd, result);
        if (!may_have_paused(keeper))
            return lasting_conclude(result, keeper < 0 ? keeper : 1);
        TRY(wait_to_retry(tries, front, result));
    }
}

int lasting_resume_admitted(const struct plan *plan, bool cold, const struct job_front *front,
                            struct result *result)
{
    TRY(stop_check(front->places, plan->origin->record.setup.tenant, result));
    struct record record = plan->origin->record;
    int64_t *lifetime_ns = &record.timeouts.lifetime_ns;
    if (record.spent_ns >= *lifetime_ns)
        *lifetime_ns = MIN(record.spent_ns + RENEWAL_NS, plan->max_lifetime_ns ?: INT64_MAX);
    if (record.spent_ns >= *lifetime_ns)
        return result_fail(result, VERDICT_DENIED,
                           "the sandbox has run for as long as the policy allows (max_lifetime)");
    const struct keeper_launch launch = {
        .places = front->places,
        .record = &record,
        .from = &FROZEN_NONE,
        .max_cpu_time_ns = plan->max_cpu_time_ns,
        .cold = cold,
        .shares_disk = front->shares_disk,
        .cancel_fd = front->cancel_fd,
    };
    return launch_keeper(&launch, &(struct sandbox_id){0}, result);
}

/* `timeouts` are those that the sandbox is to get, or NULL. */
static int admit(struct plan *plan, const struct job *job, const struct timeouts *timeouts,
                 const struct job_front *front, struct result *result)
{
    struct job bare = {.sandbox = job->sandbox, .tenant = job->tenant, .defaults = job->defaults};
    return policy_admit(front->policy, &bare, timeouts, plan, result);
}

static int resume(const struct job *job, bool cold, const struct job_front *front,
                  struct result *result)
{
    const struct job bare = {.sandbox = job->sandbox, .tenant = job->tenant};
    for (int tries = 0;; tries++) {
        CLEANUP(plan_free) struct plan plan = {0};
        TRY(lasting_find(&plan, &bare, front, result));
        if (!plan.origin->record.is_paused)
            return 0;
        TRY(admit(&plan, job, NULL, front, result));
        if (tries == 0)
            TRY(lasting_record(job, front, "resume", NULL, result));
        int status = (front->resume ?: lasting_resume_admitted)(&plan, cold, front, result);
        if (status != -EWOULDBLOCK)
            return status;
        TRY(wait_to_retry(tries, front, result));
    }
}

int lasting_resume(const struct job *job, const struct job_front *front, struct result *result)
{
    return lasting_conclude(result, resume(job, job->cold, front, result));
}

int lasting_wake(const struct plan *plan, const struct job *job, const struct job_front *front,
                 struct result *result)
{
    struct origin *origin = plan->origin;
    if (!job->sandbox || !origin->record.seed[0] || !isolation_base(plan->level)->freeze)
        return 0;
    for (int tries = 0;; tries++) {
        struct result waking = {0};
        int status = tries > 0 || origin->record.is_paused ? resume(job, false, front, &waking) : 0;
        bool was_running = status == 0;
        if (was_running)
            status = origin->lease_fd = wire_call(front->places, &origin->record.id, WIRE_LEASE,
                                                  NULL, front->cancel_fd, &waking);
        if (was_running && may_have_paused(status))
            status = wait_to_retry(tries, front, &waking);
        else if (status >= 0)
            return 0;
        if (status < 0) {
            result->verdict = waking.verdict;
            result->message = waking.message;
            result->quota = waking.quota;
            return status;
        }
    }
}

int lasting_extend(const struct job *job, int64_t left_ns, const struct job_front *front,
                   struct result *result)
{
    CLEANUP(plan_free) struct plan plan = {0};
    TRY(lasting_find(&plan, job, front, result));
    const struct record *record = &plan.origin->record;
    int64_t age_ns = record_age_ns(record) / NS_PER_SECOND * NS_PER_SECOND;
    const struct timeouts asked = {.lifetime_ns = age_ns + MIN(left_ns, INT64_MAX - age_ns)};
    TRY(admit(&plan, job, &asked, front, result));
    if (record->approved_ns && asked.lifetime_ns > record->approved_ns)
        return result_fail(result, VERDICT_DENIED,
                           "the sandbox was approved for a lifetime of %s: create another",
                           format_duration(record->approved_ns).text);
    if (!record->seed[0])
        TRY(result_blame(result, VERDICT_INVALID,
                         record_check_agent(record, "extend", &result->message)));
    TRY(lasting_wake(&plan, job, front, result));
    TRY(lasting_record(job, front, "extend", NULL, result));

    char text[24];
    snprintf(text, sizeof text, "%jd", (intmax_t)left_ns);
    AUTO_CLOSE int keeper =
        wire_call(front->places, &record->id, WIRE_EXTEND, text, front->cancel_fd, result);
    return lasting_conclude(result, MIN(keeper, 0));
}
