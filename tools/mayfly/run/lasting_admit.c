#include "mayfly/run/lasting_admit.h"

#include "mayfly/plan/job_records.h"
#include "mayfly/policy/admit.h"

int lasting_admit(struct plan *plan, const struct job *job, const struct job_front *front,
                  struct result *result)
{
    int status = plan_make_idle(plan, job, front->places, &result->message);
    TRY(result_blame(result, plan_verdict(status), status));
    return policy_admit_tenant(front->policy, job, plan, result);
}

int lasting_pass(struct admission *admission, const struct job *job, const struct job_front *front,
                 struct result *result)
{
    TRY(admission_pass(admission, job, front, result));
    json_auto_t *description =
        job_records_describe(job, &admission->plan, front->policy->digest.text);
    json_object_del(description, "code_hash");
    json_object_set_new(description, "operation",
                        json_string(operation_names[admission->operation]));
    return job_records_start(&admission->subject, description, result);
}

int lasting_conclude(struct result *result, int status)
{
    if (status >= 0) {
        result->verdict = VERDICT_OK;
        result->message.text[0] = '\0';
    }
    return status;
}
