#include "mayfly/run/lasting_admit.h"

#include "mayfly/plan/job_records.h"
#include "mayfly/policy/admit.h"
#include "mayfly/run/pause.h"

int lasting_find(struct plan *plan, const struct job *job, const struct job_front *front,
                 struct result *result)
{
    int status = plan_make_idle(plan, job, front->places, &result->message);
    TRY(result_blame(result, plan_verdict(status), status));
    return policy_admit_tenant(front->policy, job, plan, result);
}

int lasting_admit(struct plan *plan, const struct job *job, const struct job_front *front,
                  struct result *result)
{
    return lasting_find(plan, job, front, result) ?: lasting_wake(plan, job, front, result);
}

static json_t *describe(const struct admission *admission, const struct job *job,
                        const struct job_front *front)
{
    json_t *description = job_records_describe(job, &admission->plan, front->policy->digest.text);
    json_object_del(description, "code_hash");
    if (job->file_action)
        json_object_set_new(description, "file_action", json_string(job->file_action));
    if (job->port.guest)
        json_object_set_new(description, "port", json_integer(job->port.guest));
    json_object_set_new(description, "operation",
                        json_string(operation_names[admission->operation]));
    return description;
}

int lasting_pass(struct admission *admission, const struct job *job, const struct job_front *front,
                 struct result *result)
{
    TRY(admission_pass(admission, job, front, result));
    admission_settle(admission, front);
    json_auto_t *description = describe(admission, job, front);
    TRY(job_records_start(&admission->subject, description, result));
    return lasting_wake(&admission->plan, job, front, result);
}

int lasting_end(const struct admission *admission, const struct job *job,
                const struct job_front *front, const char *new_id, struct result *result,
                int status)
{
    lasting_conclude(result, status);
    json_auto_t *description = describe(admission, job, front);
    if (status >= 0 && new_id)
        json_object_set_new(description, "new_sandbox", json_string(new_id));
    job_records_end(&admission->subject, description, result);
    return status;
}

int lasting_pass_reading(const struct job *job, const struct job_front *front,
                         struct result *result)
{
    if (!job->as_user)
        return 0;
    struct job reading = *job;
    reading.file_action = "read";
    CLEANUP(admission_close) struct admission admission = {.operation = OPERATION_COPY_IN};
    int status = lasting_pass(&admission, &reading, front, result);
    return lasting_end(&admission, &reading, front, NULL, result, status);
}

int lasting_record(const struct job *job, const struct job_front *front, const char *action,
                   const char *snapshot, struct result *result)
{
    const struct audit_subject subject = {
        .places = front->places, .tenant = job_tenant(job), .actor = front->actor};
    json_t *details = json_pack("{s:s, s:s*}", "sandbox", job->sandbox, "snapshot", snapshot);
    return result_blame(result, VERDICT_ERROR,
                        audit_action(&subject, action, details, &result->message));
}

int lasting_conclude(struct result *result, int status)
{
    if (status >= 0) {
        result->verdict = VERDICT_OK;
        result->message.text[0] = '\0';
    }
    return status;
}
