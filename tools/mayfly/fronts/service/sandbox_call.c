#include "mayfly/fronts/service/sandbox_call.h"

#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/job/job_json.h"
#include "mayfly/job/json_values.h"
#include "mayfly/run/lasting.h"

/* The keys of a job that say nothing of a sandbox. */
static const char *const exec_keys[] = {
    "id",    "meta",    "code",      "command", "args",         "stdin",           "test",
    "cases", "compare", "fail_fast", "keep",    "compile_args", "compile_timeout", "fetch",
};

struct sandbox_call sandbox_call_begin(struct request *request)
{
    const struct policy *policy = service_policy(request->service);
    return (struct sandbox_call){
        .request = request,
        .policy = policy,
        .front = service_front(request, policy),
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
        return refuse(request, PROBLEM_NOT_FOUND, "there is no sandbox '%s', or it has ended", id);
    return status;
}

int sandbox_call_enter(struct sandbox_call *call)
{
    struct request *request = call->request;
    TRY(sandbox_find(request, request->parameters[0], &call->record));
    call->job.defaults = &call->defaults;
    TRY(set_text(&call->job.tenant, request->caller.tenant, &request->problem.words));
    return set_text(&call->job.sandbox, call->record.id.text, &request->problem.words);
}

int sandbox_take_timeouts(struct request *request, json_t *body, struct timeouts *timeouts)
{
    struct error *error = &request->problem.words;
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(body, next, key, value)
    {
        const struct setting *setting = timeouts_settings;
        while (setting->set && !key_is(key, setting->key))
            setting++;
        if (!setting->set)
            continue;
        void *field = (char *)timeouts + setting->offset;
        int status = json_is_null(value) ? 0 : read_scalar(setting->set, field, value, error);
        if (status < 0)
            return problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                                 fail_within(error, status, "\"%s\"", setting->key));
        json_object_del(body, key);
    }
    return 0;
}

static int refuse_exec_keys(struct request *request, json_t *body)
{
    const char *key;
    json_t *value;
    json_object_foreach (body, key, value)
        for (size_t i = 0; i < ARRAY_LENGTH(exec_keys); i++)
            if (key_is(key, exec_keys[i]) && !json_is_null(value))
                return refuse(request, PROBLEM_BAD_REQUEST,
                              "a new sandbox runs nothing: send \"%s\" to its /exec", exec_keys[i]);
    return 0;
}

int sandbox_call_read_setup(struct sandbox_call *call, struct timeouts *timeouts)
{
    struct request *request = call->request;
    CLEANUP(bytes_free) struct bytes text = {0};
    {
        json_auto_t *body = NULL;
        TRY(request_json(request, &body));
        TRY(sandbox_take_timeouts(request, body, timeouts));
        TRY(refuse_exec_keys(request, body));
        TRY(json_append(&text, body));
    }
    CLEANUP(job_label_free) struct job_label label = {0};
    TRY(problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                      job_keys_from_json(&call->job, &label, text.data, text.size, &call->defaults,
                                         &request->problem.words)));
    if (strcmp(call->job.tenant, request->caller.tenant) != 0)
        return refuse(request, PROBLEM_FORBIDDEN,
                      "\"tenant\" is not '%s', for whom this request acts: leave it out",
                      request->caller.tenant);
    return 0;
}

static enum problem_kind kind_of(enum verdict verdict, int status)
{
    switch (verdict) {
    case VERDICT_DENIED:
        return PROBLEM_DENIED;
    case VERDICT_OUTPUT_LIMIT:
        return PROBLEM_TOO_LARGE;
    case VERDICT_CANCELLED:
    case VERDICT_TIMEOUT:
    case VERDICT_CRASHED: /* the sandbox ended under the request */
        return PROBLEM_CONFLICT;
    case VERDICT_INVALID:
        return status == -ENOENT   ? PROBLEM_NOT_FOUND
               : status == -EEXIST ? PROBLEM_CONFLICT
                                   : PROBLEM_BAD_REQUEST;
    default:
        return PROBLEM_INTERNAL;
    }
}

int sandbox_call_blame(struct sandbox_call *call, int status)
{
    if (status < 0)
        refuse(call->request, kind_of(call->result.verdict, status), "%s",
               call->result.message.text);
    return status;
}
