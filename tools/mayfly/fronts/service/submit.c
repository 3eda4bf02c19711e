/* jobs_submit: checks a job, finds room for it, and stores it. */
#include <poll.h>
#include <string.h>

#include "mayfly/common/lock.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/service/storage.h"
#include "mayfly/fronts/service/worker.h"
#include "mayfly/run/admission.h"
#include "vmm/base/units.h"

/* Even with no quota, a queue ends somewhere. */
#define MAX_WAITING_PER_TENANT 100000
#define MAX_KEY_BYTES 255

struct job_draft {
    struct request *request;
    const struct submission *submission;
    const struct policy *policy;
    struct ledger *ledger;
    struct digest digest;
    struct stored_job stored;
    struct job_label label;
    bool needs_slot; /* or else the policy denies or holds it */
    bool is_held;
};

static void draft_free(struct job_draft *draft)
{
    job_label_free(&draft->label);
    service_policy_release(&draft->policy);
}

static int digest_submission(struct job_draft *draft)
{
    const struct submission *submission = draft->submission;
    const char *key = submission->idempotency_key;
    if (!key[0] || strlen(key) > MAX_KEY_BYTES)
        return refuse(draft->request, PROBLEM_BAD_REQUEST, "Idempotency-Key must be 1 to %d bytes",
                      MAX_KEY_BYTES);
    char target[NAME_CAPACITY + 24];
    int length = snprintf(target, sizeof target, "%s %jd\n", draft->stored.sandbox,
                          (intmax_t)draft->stored.flags);
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    crypto_hash_sha256_update(&hash, (unsigned char *)target, (size_t)length);
    crypto_hash_sha256_update(&hash, (const unsigned char *)submission->text->data,
                              submission->text->size);
    draft->digest = digest_finish(&hash);
    return 0;
}

/* Returns 1 with the id of the job that was first sent with this key. */
static int find_first(struct job_draft *draft, struct job_id *id)
{
    struct request *request = draft->request;
    const char *key = draft->submission->idempotency_key;
    int found = key ? job_store_find_key(request->service->store, request->caller.tenant, key,
                                         draft->digest.text, id, &request->problem.words)
                    : 0;
    if (found == -EEXIST)
        return refuse(request, PROBLEM_IDEMPOTENCY_CONFLICT,
                      "this Idempotency-Key came with another body, for job %s: use a new key",
                      id->text);
    return found;
}

/* All is judged again when the job's turn comes. This spares a wait that could end only in a
 * refusal, and lets approvers see a job at once. */
static int judge(struct job_draft *draft, const struct job *job)
{
    struct request *request = draft->request;
    struct service *service = request->service;
    struct job_front front = service_front(service, draft->policy, service->stop_fd);
    /* Only here, so that a job which has been accepted still runs if the host comes back smaller.
     */
    if (!job->sandbox)
        front.max.memory_bytes =
            MAX(queue_load(service->queue).memory_bytes / MIB * MIB,
                limits_with_defaults(&service->options->defaults.limits, true).memory_bytes);
    CLEANUP(result_free) struct result result = {0};
    CLEANUP(admission_close) struct admission admission = {.operation = operation_of(job)};
    int status = admission_judge(&admission, job, &front, &result);
    if (status < 0 && result.verdict != VERDICT_DENIED)
        return refuse(request,
                      result.verdict != VERDICT_INVALID ? PROBLEM_UNAVAILABLE
                      : status == -ENOENT               ? PROBLEM_NOT_FOUND
                                                        : PROBLEM_INVALID_JOB,
                      "%s", result.message.text);
    draft->needs_slot = status == 0 && admission.gate.hits.action != ACTION_APPROVE;
    draft->is_held = status == 0 && !draft->needs_slot;
    draft->stored.max_result_bytes = storage_max_result(job, &admission.plan);
    /* All that an exec adds to the host's memory is its request. */
    draft->stored.memory_bytes =
        (int64_t)((job->sandbox ? draft->submission->text->size : admission_memory(&admission)) +
                  job_weigh(job) / MIB * MIB);
    return 0;
}

static int examine(struct job_draft *draft)
{
    struct request *request = draft->request;
    CLEANUP(job_free) struct job job = {0};
    int status = worker_read_job(request->service, &draft->stored, draft->submission->text, NULL,
                                 &job, &draft->label, &request->problem.words);
    blob_free(&draft->label.meta); /* it may be large, and the draft may have to wait */
    TRY(problem_blame(&request->problem, status == -EPERM ? PROBLEM_FORBIDDEN : PROBLEM_INVALID_JOB,
                      status));
    return judge(draft, &job);
}

static int enter(struct job_draft *draft, struct live_job **live)
{
    struct request *request = draft->request;
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(request->service);
    uint64_t max =
        MIN(policy_quotas(policy, request->caller.tenant).queued, MAX_WAITING_PER_TENANT);
    int status = queue_enter(request->service->queue, &draft->stored, max, live);
    if (status == -EDQUOT)
        return refuse_quota(
            request, "max_queued",
            "the tenant may have %ju jobs waiting (max_queued): send this one later",
            (uintmax_t)max);
    return status;
}

/* One at a time for each tenant, so that two requests with one key make one job, and cannot share a
 * quota's rest. */
static int store_and_queue(struct job_draft *draft, struct job_id *id, struct live_job **live)
{
    struct request *request = draft->request;
    struct service *service = request->service;
    LOCKED(&draft->ledger->turns[TURN_SUBMIT]);
    int found = find_first(draft, id);
    if (found != 0)
        return found;
    TRY(storage_check(request, draft->submission->text->size));
    TRY(enter(draft, live));
    const struct new_job details = {
        draft->submission,
        draft->label.id,
        draft->submission->idempotency_key ? draft->digest.text : NULL,
        draft->is_held,
    };
    int status = job_store_add(service->store, &(*live)->stored, &details, &request->problem.words);
    if (status < 0) {
        queue_drop(TAKE(*live));
        return problem_blame(&request->problem, PROBLEM_UNAVAILABLE, status);
    }
    *id = draft->stored.id;
    service->counters.jobs_accepted++;
    if (draft->needs_slot)
        queue_offer(TAKE(*live));
    return 0;
}

static int check_not_draining(struct request *request)
{
    if (!request->service->draining)
        return 0;
    return refuse(request, PROBLEM_UNAVAILABLE, "the service is stopping, and takes no new job");
}

/* In the order that they came, and with nothing stored meanwhile. */
static int store_when_quotas_allow(struct job_draft *draft, struct job_id *id,
                                   struct live_job **live)
{
    struct request *request = draft->request;
    CLEANUP(line_leave) struct place_in_line place = {0};
    for (line_join(&place, draft->ledger);;) {
        int status = line_is_first(&place) ? store_and_queue(draft, id, live) : -EDQUOT;
        if (status != -EDQUOT)
            return status;
        request->problem = (struct problem){0};
        line_wait(&place);
        TRY(check_not_draining(request));
        if (poll(&(struct pollfd){.fd = request_cancel_fd(request), .events = POLLIN}, 1, 0) > 0) {
            request->service->counters.hang_ups++;
            return refuse(request, PROBLEM_UNAVAILABLE,
                          "the client closed its side of the connection before its job was taken");
        }
    }
}

static struct stored_job describe(const struct caller *caller, const struct submission *submission)
{
    struct stored_job job = {
        .state = JOB_QUEUED,
        .flags = (submission->keep ? JOB_KEEPS : 0) | (submission->detach ? JOB_DETACHES : 0) |
                 (submission->transient ? JOB_TRANSIENT : 0),
    };
    text_random_id(job.id.text, AUDIT_ID_DIGITS);
    snprintf(job.tenant, sizeof job.tenant, "%s", caller->tenant);
    snprintf(job.actor, sizeof job.actor, "%s", caller->actor);
    snprintf(job.sandbox, sizeof job.sandbox, "%s", submission->sandbox ?: "");
    return job;
}

int jobs_submit(struct request *request, const struct submission *submission, struct job_id *id)
{
    CLEANUP(draft_free)
    struct job_draft draft = {
        .request = request,
        .submission = submission,
        .policy = service_policy(request->service),
        .ledger = ledger_of(&request->service->store->ledgers, request->caller.tenant),
        .stored = describe(&request->caller, submission),
    };
    if (!draft.ledger)
        return -ENOMEM;
    TRY(request_make_room_for_json(request));
    if (submission->idempotency_key)
        TRY(digest_submission(&draft));
    int found = find_first(&draft, id);
    if (found != 0)
        return MIN(found, 0);
    TRY(check_not_draining(request));
    TRY(examine(&draft));
    request_return_memory(request);
    struct live_job *live = NULL;
    TRY((submission->transient ? store_when_quotas_allow : store_and_queue)(&draft, id, &live));
    request_drop_body(request);
    if (live)
        worker_run_under(request->service, live, draft.policy);
    return 0;
}
