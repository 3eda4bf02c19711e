#include "mayfly/fronts/service/sandbox_call.h"

#include "mayfly/sandbox/wire.h"
#include <string.h>

#include "mayfly/plan/sandbox_json.h"
#include "mayfly/run/lasting.h"

static void return_memory(void *request)
{
    request_return_memory(request);
}

struct sandbox_call sandbox_call_begin(struct request *request)
{
    const struct policy *policy = service_policy(request->service);
    struct job_front front = service_front(request->service, policy, request_cancel_fd(request));
    front.actor = request->caller.actor;
    front.streams.room = &request->account->room;
    front.on_judged = return_memory;
    front.context = request;
    return (struct sandbox_call){
        .request = request,
        .policy = policy,
        .front = front,
        .defaults = service_defaults(request->service, request->caller.tenant),
    };
}

void sandbox_call_end(struct sandbox_call *call)
{
    job_free(&call->job);
    record_free(&call->record);
    result_free(&call->result);
    service_policy_release(&call->policy);
}

int sandbox_find(struct request *request, const char *id, struct record *record)
{
    int status = record_find(record, request->service->places, request->caller.tenant, id,
                             &request->problem.words);
    if (status == -ENOENT)
        return refuse(request, request->sandbox ? PROBLEM_BAD_GATEWAY : PROBLEM_NOT_FOUND,
                      "there is no sandbox '%s', or it has ended", id);
    return status;
}

int sandbox_call_enter(struct sandbox_call *call)
{
    struct request *request = call->request;
    TRY(sandbox_find(request, request->sandbox ?: request->parameters[0], &call->record));
    call->job.defaults = &call->defaults;
    TRY(set_text(&call->job.tenant, request->caller.tenant, &request->problem.words));
    return set_text(&call->job.sandbox, call->record.id.text, &request->problem.words);
}

int sandbox_call_act_as(struct sandbox_call *call, const char *user)
{
    struct problem *problem = &call->request->problem;
    call->job.as_user = user != NULL;
    return user ? problem_blame(problem, PROBLEM_BAD_REQUEST,
                                set_text(&call->job.user, user, &problem->words))
                : 0;
}

int sandbox_call_read_setup(struct sandbox_call *call, struct timeouts *timeouts)
{
    struct request *request = call->request;
    json_auto_t *body = NULL;
    TRY(request_json(request, &body));
    int status = sandbox_from_json(&call->job, timeouts, body, &call->defaults,
                                   &request->account->room, &request->problem.words);
    TRY(problem_blame(&request->problem,
                      status == -ENOSPC ? PROBLEM_UNAVAILABLE : PROBLEM_BAD_REQUEST, status));
    if (call->job.lacked_disk)
        return request_blame_disk(request, "files", -ENOSPC);
    if (strcmp(call->job.tenant, request->caller.tenant) != 0)
        return refuse(request, PROBLEM_FORBIDDEN,
                      "\"tenant\" is not '%s', for whom this request acts: leave it out",
                      request->caller.tenant);
    return 0;
}

static enum problem_kind kind_of_refusal(int os_error)
{
    switch (os_error) {
    case ENOENT:
    case ESRCH:
        return PROBLEM_NOT_FOUND;
    case EACCES:
    case EPERM:
        return PROBLEM_FORBIDDEN;
    case EEXIST:
    case ENOTEMPTY:
    case ECHILD:
        return PROBLEM_CONFLICT;
    default:
        return PROBLEM_BAD_REQUEST;
    }
}

static enum problem_kind kind_of(const struct result *result, int status)
{
    switch (result->verdict) {
    case VERDICT_DENIED:
        return PROBLEM_DENIED;
    case VERDICT_OUTPUT_LIMIT:
        return PROBLEM_TOO_LARGE;
    case VERDICT_CANCELLED:
    case VERDICT_TIMEOUT:
    case VERDICT_CRASHED: /* the sandbox ended under the request */
        return PROBLEM_CONFLICT;
    case VERDICT_INVALID:
        return kind_of_refusal(result->os_error
                                   ?: status == -ENOENT || status == -EEXIST ? -status
                                                                             : 0);
    default:
        return PROBLEM_INTERNAL;
    }
}

int sandbox_call_blame(struct sandbox_call *call, int status)
{
    const struct result *result = &call->result;
    if (status < 0 && result->verdict == VERDICT_CANCELLED && call->request->service->draining)
        return refuse(call->request, PROBLEM_UNAVAILABLE,
                      "the service is stopping: the sandbox and its processes run on");
    if (status == WIRE_IS_FULL)
        return refuse_quota(call->request, "streams", "%s", result->message.text);
    if (status == -EDQUOT)
        return refuse_quota(call->request, result->quota ?: "host_disk", "%s",
                            result->message.text);
    if (status < 0) {
        refuse(call->request, kind_of(result, status), "%s", result->message.text);
        call->request->problem.os_error = result->os_error;
    }
    return status;
}
