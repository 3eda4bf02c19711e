#include "mayfly/run/lasting_admit.h"

#include "mayfly/plan/job_records.h"
#include "mayfly/policy/admit.h"

static int make_plan(struct plan *plan, const struct job *job, const struct places *places,
                     struct result *result)
{
    int status = plan_make_idle(plan, job, places, &result->message);
    return result_blame(result, plan_verdict(status), status);
}

int lasting_admit(struct plan *plan, const struct job *job, const struct job_front *front,
                  struct result *result)
{
    TRY(make_plan(plan, job, front->places, result));
    return policy_admit_tenant(front->policy, job, plan, result);
}

int lasting_pass(struct gate *gate, const struct job *job, const struct job_front *front,
                 struct result *result)
{
    TRY(make_plan(gate->plan, job, front->places, result));
    const struct audit_subject subject = job_audit_subject(job, front, result);
    TRY(gate_pass(gate, job, &subject, result));
    json_auto_t *description = job_records_describe(job, gate->plan, front->policy->digest.text);
    json_object_del(description, "code_hash");
    json_object_set_new(description, "operation", json_string(operation_names[gate->operation]));
    return job_records_start(&subject, description, result);
}

int lasting_conclude(struct result *result, int status)
{
    if (status >= 0) {
        result->verdict = VERDICT_OK;
        result->message.text[0] = '\0';
    }
    return status;
}
