#include "mayfly/run/admission.h"

#include <stdio.h>

#include "mayfly/common/text.h"
#include "mayfly/plan/container.h"
#include "mayfly/policy/bounds.h"
#include "vmm/base/cleanup.h"

static int prepare(struct admission *admission, const struct job *job,
                   const struct job_front *front, struct result *result)
{
    struct plan *plan = &admission->plan;
    admission->gate = (struct gate){
        .places = front->places,
        .policy = front->policy,
        .max = front->max,
        .input_fd = front->streams.input_fd,
        .cancel_fd = front->cancel_fd,
        .hold = front->hold,
        .may_be_held = front->job_id != NULL,
        .on_held = front->on_held,
        .listener = front->hold_listener,
        .meta = front->meta,
        .before_waiting = front->on_judged,
        .context = front->context,
        .operation = admission->operation,
        .plan = plan,
        .timeouts = admission->timeouts,
    };
    bool captured = front->streams.output_fds[0] < 0;
    int status = job_is_container(job) ? plan_container(plan, job, front->places, &result->message)
                 : admission->operation == operation_of(job)
                     ? plan_make(plan, job, front->places, captured, &result->message)
                     : plan_make_idle(plan, job, front->places, &result->message);
    return result_blame(result, plan_verdict(status), status);
}

int admission_judge(struct admission *admission, const struct job *job,
                    const struct job_front *front, struct result *result)
{
    TRY(prepare(admission, job, front, result));
    return gate_judge(&admission->gate, job, result);
}

int admission_pass(struct admission *admission, const struct job *job,
                   const struct job_front *front, struct result *result)
{
    if (front->job_id)
        snprintf(result->job_id, sizeof result->job_id, "%s", front->job_id);
    else
        text_random_id(result->job_id, AUDIT_ID_DIGITS);
    admission->subject = (struct audit_subject){
        .places = front->places,
        .tenant = job_tenant(job),
        .job_id = result->job_id,
        .label = front->label,
        .actor = front->actor,
    };
    TRY(prepare(admission, job, front, result));
    return gate_pass(&admission->gate, job, &admission->subject, result);
}

void admission_settle(struct admission *admission, const struct job_front *front)
{
    struct source *source = &admission->plan.source;
    const struct job *job = &admission->gate.job;
    int status = blob_set_aside(&source->set_aside, front->streams.room,
                                (struct bytes *[]){&source->file.content}, 1);
    job_evict(job);
    if (status == 0 && !job->lacked_disk && front->on_judged)
        front->on_judged(front->context);
}

void admission_close(struct admission *admission)
{
    gate_close(&admission->gate);
    plan_free(&admission->plan);
}

uint64_t admission_memory(const struct admission *admission)
{
    const struct plan *plan = &admission->plan;
    if (admission->operation == OPERATION_EXEC || admission->operation == OPERATION_COPY_IN ||
        admission->operation == OPERATION_PORT)
        return 0;
    uint64_t own = plan->task.limits.memory_bytes,
             judge = MIN(plan->judge_memory_bytes, MAX(own, MIN_COMPILER_MEMORY));
    return MAX(MAX(own + (plan->has_interactor ? judge : 0), plan->compile.limits.memory_bytes),
               judge ? MAX(judge, MIN_COMPILER_MEMORY) : 0);
}

uint64_t admission_foresee_memory(enum operation operation, const struct job *job,
                                  const struct places *places, const struct policy *policy)
{
    CLEANUP(admission_close) struct admission admission = {.operation = operation};
    struct error unused; /* the work will meet the same failure in its turn, and report it */
    if (plan_make_limits(&admission.plan, job, places, &unused) < 0)
        admission.plan.task.limits = limits_with_defaults(&job->limits, true);
    struct job lowered = *job;
    policy_lower_defaults(policy, &lowered, &admission.plan);
    return admission_memory(&admission);
}
