/* POST /run_code, for clients that were written for SandboxFusion. */
#include "mayfly/common/json.h"
#include "mayfly/fronts/service/fusion.h"
#include "mayfly/fronts/service/jobs.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/job/job_json.h"
#include "vmm/base/cleanup.h"

/* Returns 1 if it has replied. Of the request, only `fetch_files` is held while the job waits. */
static int translate(struct request *request, struct bytes *job_text, json_t **fetch_files)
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
    *fetch_files = json_incref(json_object_get(body, "fetch_files"));
    return json_append(job_text, job);
}

static int submit(struct request *request, struct job_id *id, json_t **fetch_files)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    int status = translate(request, &text, fetch_files);
    if (status != 0)
        return status;
    const struct submission submission = {.text = text.data, .size = text.size, .transient = true};
    status = jobs_submit(request, &submission, id);
    enum problem_kind kind = request->problem.kind;
    /* These clients expect a 200 for any request that is well formed. */
    if (status < 0 && kind != PROBLEM_UNAVAILABLE && kind != PROBLEM_INTERNAL)
        return reply_json(request, 200, fusion_make_refusal(&request->problem.words)) ?: 1;
    return status;
}

static int run_code(struct request *request)
{
    struct job_id id;
    json_auto_t *fetch_files = NULL;
    int status = submit(request, &id, &fetch_files);
    if (status != 0)
        return MIN(status, 0);
    request_drop_body(request);
    CLEANUP(bytes_free) struct bytes line = {0};
    status = jobs_await(request, id.text, &line);
    jobs_forget(request, id.text);
    TRY(status);
    json_auto_t *result = json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL);
    bytes_free(&line);
    return reply_json(request, 200, result ? fusion_make_reply(fetch_files, result) : NULL);
}

const struct route fusion_routes[] = {
    {"POST", "/run_code", run_code, ACCESS_TENANT, MAX_JOB_JSON_BYTES},
    {0},
};
