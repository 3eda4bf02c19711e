/* /v1/sandboxes and /v1/snapshots. Keepers and files hold the state, so it outlives the daemon. */
#include <string.h>

#include "mayfly/fronts/service/jobs.h"
#include "mayfly/fronts/service/quota.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/sandbox_call.h"
#include "mayfly/fronts/service/sandbox_index.h"
#include "mayfly/fronts/service/storage.h"
#include "mayfly/job/job_json.h"
#include "mayfly/job/json_values.h"
#include "mayfly/plan/sandbox_json.h"
#include "mayfly/run/lasting.h"
#include "mayfly/run/one_file.h"
#include "mayfly/sandbox/snapshot_store.h"

#define MAX_FILE_BYTES (64 << 20)

static int reply_sandbox(struct request *request, unsigned status, const struct record *record)
{
    json_t *object = lasting_describe(record);
    json_object_del(object, "keeper_pid"); /* the host's own business */
    return reply_json(request, status, object);
}

static int start(struct sandbox_call *call, const struct timeouts *timeouts)
{
    struct request *request = call->request;
    TRY(problem_blame(&request->problem, PROBLEM_UNAVAILABLE,
                      storage_check_disk(request->service, 0, &request->problem.words)));
    CLEANUP(quota_release) struct reservation reservation = {0};
    TRY(quota_reserve_sandbox(&reservation, request, &call->job));
    struct sandbox_id id;
    TRY(sandbox_call_blame(call,
                           lasting_create(&call->job, timeouts, &call->front, &id, &call->result)));
    CLEANUP(record_free) struct record record = {0};
    TRY(sandbox_find(request, id.text, &record));
    return reply_sandbox(request, 201, &record);
}

/* Gives what /v1/snapshots says of one, which the caller releases. */
static int find_snapshot(struct request *request, const char *name, json_t **found)
{
    int status = snapshot_describe(request->service->places, request->caller.tenant, name, found,
                                   &request->problem.words);
    return status == -ENOENT ? refuse(request, PROBLEM_NOT_FOUND, "there is no snapshot '%s'", name)
                             : status;
}

static int create_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    struct timeouts timeouts = {0};
    TRY(sandbox_call_read_setup(&call, &timeouts));
    json_auto_t *snapshot = NULL;
    if (call.job.from)
        TRY(find_snapshot(request, call.job.from, &snapshot));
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
                      timeouts_take_json(&timeouts, body, &request->problem.words)));
    if (json_object_size(body) > 0)
        return refuse(request, PROBLEM_BAD_REQUEST,
                      "unknown key \"%s\": a fork takes \"idle_timeout\" and \"lifetime\"",
                      json_object_iter_key(json_object_iter(body)));
    return start(&call, &timeouts);
}

static int list_sandboxes(struct request *request)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(bytes_append_text(&text, "{\"sandboxes\": "));
    TRY(sandbox_index_list(request->service->sandboxes, request->caller.tenant, &text,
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
    CLEANUP(record_free) struct record record = {0};
    TRY(sandbox_find(request, request->parameters[0], &record));
    int status =
        lasting_remove(request->service->places, request->caller.tenant, request->caller.actor,
                       record.id.text, request_cancel_fd(request), &request->problem.words);
    quota_count_sandboxes(request->service);
    return status < 0 && status != -ENOENT ? status : reply_nothing(request);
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

static int get_file(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    TRY(sandbox_call_enter(&call));
    call.job.limits.output_bytes = MAX_FILE_BYTES;
    TRY(reply_reserve(request, MAX_FILE_BYTES));
    CLEANUP(blob_free) struct blob file = {0};
    int status = one_file_read(&call.job, request->parameters[1], &call.front, &file, &call.result);
    if (status < 0 && status != -EISDIR && call.result.verdict == VERDICT_INVALID)
        status = -ENOENT;
    TRY(sandbox_call_blame(&call, status));
    return reply_blob(request, 200, "application/octet-stream", &file);
}

static int put_file(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    TRY(sandbox_call_enter(&call));
    struct file_mode mode = {0};
    const char *digits = request_query(request, "mode");
    if (digits)
        TRY(problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                          set_file_mode(&mode, digits, &request->problem.words)));
    TRY(request_make_room(request));
    TRY(sandbox_call_blame(&call, one_file_write(&call.job, request->parameters[1], &request->body,
                                                 mode, &call.front, &call.result)));
    return reply_nothing(request);
}

static int read_snapshot_name(struct request *request, char **name)
{
    json_auto_t *body = NULL;
    TRY(request_json(request, &body));
    const json_t *value = json_object_get(body, "name");
    if (!value || json_object_size(body) != 1)
        return refuse(request, PROBLEM_BAD_REQUEST, "the body must be {\"name\": NAME}");
    return problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                         read_scalar(set_name, name, value, &request->problem.words));
}

static int take_snapshot(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    AUTO_FREE char *name = NULL;
    TRY(sandbox_call_enter(&call));
    TRY(read_snapshot_name(request, &name));
    IN_TURN(&request->service->store->ledgers, request->caller.tenant, TURN_SNAPSHOT);
    TRY(storage_check(request, 1));
    TRY(sandbox_call_blame(&call, lasting_snapshot(&call.job, name, &call.front, &call.result)));
    /* Only now is its size known. */
    storage_count_snapshots(request);
    int status = storage_check(request, 0);
    if (status < 0) {
        lasting_remove_snapshot(call.front.places, call.job.tenant, call.front.actor, name,
                                &call.result.message);
        storage_count_snapshots(request);
        return status;
    }
    json_t *snapshot = NULL;
    TRY(find_snapshot(request, name, &snapshot));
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
    TRY(find_snapshot(request, request->parameters[0], &snapshot));
    return reply_json(request, 200, snapshot);
}

static int remove_snapshot(struct request *request)
{
    json_auto_t *snapshot = NULL;
    TRY(find_snapshot(request, request->parameters[0], &snapshot));
    int status = lasting_remove_snapshot(request->service->places, request->caller.tenant,
                                         request->caller.actor, request->parameters[0],
                                         &request->problem.words);
    storage_count_snapshots(request);
    return status < 0 && status != -ENOENT ? status : reply_nothing(request);
}

const struct route sandbox_routes[] = {
    {"GET", "/v1/sandboxes", list_sandboxes, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes", create_sandbox, ACCESS_TENANT, MAX_JOB_JSON_BYTES},
    {"GET", "/v1/sandboxes/{id}", get_sandbox, ACCESS_TENANT, 0},
    {"DELETE", "/v1/sandboxes/{id}", remove_sandbox, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/exec", exec_in_sandbox, ACCESS_TENANT, MAX_JOB_JSON_BYTES},
    {"POST", "/v1/sandboxes/{id}/fork", fork_sandbox, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/snapshot", take_snapshot, ACCESS_TENANT, 0},
    {"GET", "/v1/sandboxes/{id}/files/{path}", get_file, ACCESS_TENANT, 0},
    {"PUT", "/v1/sandboxes/{id}/files/{path}", put_file, ACCESS_TENANT, MAX_FILE_BYTES},
    {"GET", "/v1/snapshots", list_snapshots, ACCESS_TENANT, 0},
    {"GET", "/v1/snapshots/{name}", get_snapshot, ACCESS_TENANT, 0},
    {"DELETE", "/v1/snapshots/{name}", remove_snapshot, ACCESS_TENANT, 0},
    {0},
};
