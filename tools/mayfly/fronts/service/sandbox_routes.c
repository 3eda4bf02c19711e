/* /v1/sandboxes and /v1/snapshots. Keepers and files hold the state, so it outlives the daemon. */
#include "mayfly/fronts/service/jobs.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/sandbox_actions.h"
#include "mayfly/fronts/service/sandbox_index.h"
#include "mayfly/job/job_json.h"
#include "mayfly/plan/sandbox_json.h"
#include "mayfly/run/contexts.h"
#include "mayfly/run/lasting.h"
#include "mayfly/run/pause.h"
#include "mayfly/sandbox/snapshot_store.h"

static int reply_sandbox(struct request *request, unsigned status, const struct record *record)
{
    return reply_json(request, status, lasting_describe_for_client(record));
}

static int start(struct sandbox_call *call, const struct timeouts *timeouts)
{
    CLEANUP(record_free) struct record record = {0};
    return sandbox_start(call, timeouts, &record) ?: reply_sandbox(call->request, 201, &record);
}

static int create_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    struct timeouts timeouts = {0};
    TRY(sandbox_call_read_setup(&call, &timeouts));
    json_auto_t *snapshot = NULL;
    if (call.job.from)
        TRY(snapshot_find(request, call.job.from, &snapshot));
    return start(&call, &timeouts);
}

static int fork_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    TRY(sandbox_call_enter(&call));
    json_auto_t *body = NULL;
    struct timeouts timeouts = {0};
    TRY(request_json(request, &body));
    TRY(problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                      timeouts_take_json(&timeouts, body, &request->problem.words)
                          ?: labels_take_json(&call.job.labels, body, &request->problem.words)));
    if (json_object_size(body) > 0)
        return refuse(request, PROBLEM_BAD_REQUEST,
                      "unknown key \"%s\": a fork takes \"idle_timeout\", \"on_idle\", "
                      "\"lifetime\" and \"labels\"",
                      json_object_iter_key(json_object_iter(body)));
    return start(&call, &timeouts);
}

static int list_sandboxes(struct request *request)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    CLEANUP(texts_free) struct texts labels = {0};
    TRY(request_query_all(request, "label", &labels));
    TRY(bytes_append_text(&text, "{\"sandboxes\": "));
    TRY(sandbox_index_list(request->service->sandboxes, request->caller.tenant, &labels, &text,
                           &request->problem.words));
    TRY(bytes_append_text(&text, "}\n"));
    return reply_bytes(request, 200, "application/json", text.data, text.size);
}

static int get_sandbox(struct request *request)
{
    CLEANUP(record_free) struct record record = {0};
    TRY(sandbox_find(request, request->parameters[0], &record));
    return reply_sandbox(request, 200, &record);
}

static int remove_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    return sandbox_call_enter(&call) ?: sandbox_remove(&call) ?: reply_nothing(request);
}

static int pause_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    TRY(sandbox_call_enter(&call) ?: sandbox_pause(&call));
    return get_sandbox(request);
}

static int resume_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    TRY(sandbox_call_enter(&call));
    int cold = request_flag(request, "cold");
    TRY(cold);
    call.job.cold = cold;
    TRY(sandbox_call_blame(&call, lasting_resume(&call.job, &call.front, &call.result)));
    return get_sandbox(request);
}

static int extend_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    int64_t left_ns;
    TRY(sandbox_call_enter(&call));
    TRY(request_one_value(request, "time", "TIME", set_duration, &left_ns));
    TRY(sandbox_call_blame(&call, lasting_extend(&call.job, left_ns, &call.front, &call.result)));
    return get_sandbox(request);
}

static int exec_in_sandbox(struct request *request)
{
    CLEANUP(record_free) struct record record = {0};
    TRY(sandbox_find(request, request->parameters[0], &record));
    int keep, detach, wait = 1;
    TRY(keep = request_flag(request, "keep"));
    TRY(detach = request_flag(request, "detach"));
    if (request_query(request, "wait"))
        TRY(wait = request_flag(request, "wait"));
    const struct submission submission = {
        .text = &request->body, .sandbox = record.id.text, .keep = keep, .detach = detach};
    return jobs_submit_and_reply(request, submission, wait);
}

static int list_contexts(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *all = json_array();
    TRY(sandbox_call_enter(&call));
    TRY(sandbox_call_blame(&call, contexts_list(&call.job, &call.front, all, &call.result)));
    return reply_json(request, 200, json_pack("{sO}", "contexts", all));
}

static int take_snapshot(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    AUTO_FREE char *name = NULL;
    json_t *snapshot = NULL;
    TRY(sandbox_call_enter(&call));
    TRY(request_one_value(request, "name", "NAME", set_name, &name));
    TRY(sandbox_snapshot(&call, name));
    TRY(snapshot_find(request, name, &snapshot));
    return reply_json(request, 201, snapshot);
}

static int list_snapshots(struct request *request)
{
    json_auto_t *all = json_array();
    TRY(snapshot_list(request->service->places, request->caller.tenant, all,
                      &request->problem.words));
    return reply_json(request, 200, json_pack("{sO}", "snapshots", all));
}

static int get_snapshot(struct request *request)
{
    json_t *snapshot = NULL;
    TRY(snapshot_find(request, request->parameters[0], &snapshot));
    return reply_json(request, 200, snapshot);
}

static int remove_snapshot(struct request *request)
{
    return snapshot_delete(request, request->parameters[0]) ?: reply_nothing(request);
}

const struct route sandbox_routes[] = {
    {"GET", "/v1/sandboxes", list_sandboxes, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes", create_sandbox, ACCESS_TENANT, MAX_JOB_JSON_BYTES},
    {"GET", "/v1/sandboxes/{id}", get_sandbox, ACCESS_TENANT, 0},
    {"DELETE", "/v1/sandboxes/{id}", remove_sandbox, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/exec", exec_in_sandbox, ACCESS_TENANT, MAX_JOB_JSON_BYTES},
    {"POST", "/v1/sandboxes/{id}/fork", fork_sandbox, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/snapshot", take_snapshot, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/pause", pause_sandbox, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/resume", resume_sandbox, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/extend", extend_sandbox, ACCESS_TENANT, 0},
    {"GET", "/v1/sandboxes/{id}/contexts", list_contexts, ACCESS_TENANT, 0},
    {"DELETE", "/v1/sandboxes/{id}/contexts/{name}", sandbox_end_context, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/contexts/{name}/restart", sandbox_end_context, ACCESS_TENANT, 0},
    {"GET", "/v1/snapshots", list_snapshots, ACCESS_TENANT, 0},
    {"GET", "/v1/snapshots/{name}", get_snapshot, ACCESS_TENANT, 0},
    {"DELETE", "/v1/snapshots/{name}", remove_snapshot, ACCESS_TENANT, 0},
    {0},
};
