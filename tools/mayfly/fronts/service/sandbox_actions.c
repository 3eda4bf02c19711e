#include "mayfly/fronts/service/sandbox_actions.h"

#include <string.h>

#include "mayfly/fronts/service/quota.h"
#include "mayfly/fronts/service/storage.h"
#include "mayfly/fronts/service/store.h"
#include "mayfly/run/contexts.h"
#include "mayfly/run/lasting.h"
#include "mayfly/run/pause.h"
#include "mayfly/sandbox/snapshot_store.h"

int sandbox_start(struct sandbox_call *call, const struct timeouts *timeouts, struct record *record)
{
    struct request *request = call->request;
    TRY(problem_blame(&request->problem, PROBLEM_UNAVAILABLE,
                      storage_check_disk(request->service, 0, &request->problem.words)));
    CLEANUP(quota_release) struct reservation reservation = {0};
    TRY(quota_reserve_sandbox(&reservation, request, &call->job));
    /* Nobody can be refused when it pauses by itself. */
    if ((timeouts->on_idle ?: call->record.timeouts.on_idle) == ON_IDLE_PAUSE ||
        timeouts->pauses_at_end)
        TRY(storage_check(request, 1));
    struct sandbox_id id;
    TRY(sandbox_call_blame(call,
                           lasting_create(&call->job, timeouts, &call->front, &id, &call->result)));
    return sandbox_find(request, id.text, record);
}

int sandbox_pause(struct sandbox_call *call)
{
    struct request *request = call->request;
    if (call->record.is_paused)
        return 0;
    IN_TURN(&request->service->store->ledgers, request->caller.tenant, TURN_SNAPSHOT);
    quota_count_sandboxes(request->service);
    TRY(storage_check(request, 1));
    /* So that a client cannot skip the check below by hanging up. */
    call->front.cancel_fd = -1;
    int paused = sandbox_call_blame(call, lasting_pause(&call->job, &call->front, &call->result));
    if (paused <= 0)
        return paused;

    /* Only now is its size known. */
    quota_count_sandboxes(request->service);
    int status = storage_check(request, 0);
    if (status < 0) {
        lasting_resume(&call->job, &call->front, &call->result);
        quota_count_sandboxes(request->service);
    }
    return status ?: 1;
}

int sandbox_snapshot(struct sandbox_call *call, const char *name)
{
    struct request *request = call->request;
    IN_TURN(&request->service->store->ledgers, request->caller.tenant, TURN_SNAPSHOT);
    TRY(storage_check(request, 1));
    TRY(sandbox_call_blame(call, lasting_snapshot(&call->job, name, &call->front, &call->result)));

    /* Only now is its size known. */
    storage_count_snapshots(request);
    int status = storage_check(request, 0);
    if (status < 0) {
        lasting_remove_snapshot(call->front.places, call->job.tenant, call->front.actor, name,
                                &call->result.message);
        storage_count_snapshots(request);
    }
    return status;
}

int sandbox_remove(struct sandbox_call *call)
{
    struct request *request = call->request;
    int status = lasting_remove(call->front.places, call->job.tenant, call->front.actor,
                                call->job.sandbox, call->front.cancel_fd, &request->problem.words);
    quota_count_sandboxes(request->service);
    return status == -ENOENT ? 0 : status;
}

int sandbox_end_context(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    bool removes = strcmp(request->method, "DELETE") == 0;
    TRY(sandbox_call_enter(&call));
    TRY(sandbox_call_blame(
        &call, context_end(&call.job, request->parameters[request->sandbox ? 0 : 1],
                           removes ? CONTEXT_REMOVE : CONTEXT_RESTART, &call.front, &call.result)));
    return reply_nothing(request);
}

int snapshot_find(struct request *request, const char *name, json_t **found)
{
    int status = snapshot_describe(request->service->places, request->caller.tenant, name, found,
                                   &request->problem.words);
    return status == -ENOENT ? refuse(request, PROBLEM_NOT_FOUND, "there is no snapshot '%s'", name)
                             : status;
}

int snapshot_delete(struct request *request, const char *name)
{
    json_auto_t *snapshot = NULL;
    TRY(snapshot_find(request, name, &snapshot));
    int status = lasting_remove_snapshot(request->service->places, request->caller.tenant,
                                         request->caller.actor, name, &request->problem.words);
    storage_count_snapshots(request);
    return status == -ENOENT ? 0 : status;
}
