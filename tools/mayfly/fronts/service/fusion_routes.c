/* POST /run_code and GET /v1/ping, for clients that were written for SandboxFusion. */
#include "mayfly/common/json.h"
#include "mayfly/fronts/service/fusion.h"
#include "mayfly/fronts/service/jobs.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/job/job_json.h"
#include "vmm/base/cleanup.h"

/* Returns 1 if it has replied. */
static int translate(struct request *request, struct blob *job_text)
{
    json_auto_t *body = NULL, *mistakes = json_array();
    int status = request_json(request, &body);
    if (status < 0 && request->problem.kind != PROBLEM_BAD_REQUEST)
        return status;
    TRY(status < 0 ? fusion_note_unreadable(&request->problem.words, mistakes)
                   : fusion_check(body, mistakes));
    if (json_array_size(mistakes) > 0)
        return reply_json(request, 422, json_pack("{sO}", "detail", mistakes)) ?: 1;
    json_auto_t *job = fusion_make_job(body);
    struct blob_writer writer = {job_text, &request->account->room};
    return request_blame_disk(request, "job", json_pour(job, blob_sink(&writer)));
}

static int run_code(struct request *request)
{
    CLEANUP(blob_free) struct blob text = {0};
    int status = translate(request, &text) ?: request_replace_body(request, &text);
    if (status != 0)
        return MIN(status, 0);
    const struct submission submission = {.text = &request->body, .transient = true};
    struct job_id id;
    status = jobs_submit(request, &submission, &id);
    request_drop_body(request);
    enum problem_kind kind = request->problem.kind;
    /* These clients expect a 200 for any request that is well formed. */
    if (status < 0 && kind != PROBLEM_UNAVAILABLE && kind != PROBLEM_INTERNAL)
        return reply_json(request, 200, fusion_make_refusal(&request->problem.words));
    TRY(status);
    return jobs_reply_and_forget(request, id.text);
}

static int ping(struct request *request)
{
    return reply_json(request, 200, json_string("pong"));
}

const struct route fusion_routes[] = {
    {"GET", "/v1/ping", ping, ACCESS_OPEN, 0},
    {"POST", "/run_code", run_code, ACCESS_TENANT, MAX_JOB_JSON_BYTES},
    {0},
};
