/* E2B's control plane. */
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/fronts/service/e2b/listing.h"
#include "mayfly/fronts/service/e2b/new_sandbox.h"
#include "mayfly/fronts/service/sandbox_actions.h"
#include "mayfly/run/pause.h"
#include "vmm/base/io.h"

#define MAX_FORKS 20
#define MAX_BODY_BYTES (2 << 20)

static int create(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    CLEANUP(record_free) struct record record = {0};
    json_auto_t *body = NULL;
    struct timeouts timeouts;
    TRY(request_json(request, &body));
    TRY(e2b_read_new_sandbox(&call, body, &timeouts));
    json_decref(TAKE(body));
    TRY(sandbox_start(&call, &timeouts, &record));
    return reply_json(request, 201, e2b_describe(request, &record, true));
}

/* It reads the record afresh. */
static int reply_sandbox(struct request *request, unsigned status)
{
    CLEANUP(record_free) struct record record = {0};
    TRY(sandbox_find(request, request->parameters[0], &record));
    return reply_json(request, status, e2b_describe(request, &record, true));
}

static int get(struct request *request)
{
    return reply_sandbox(request, 200);
}

static int kill_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    return sandbox_call_enter(&call) ?: sandbox_remove(&call) ?: reply_nothing(request);
}

/* Enters the call, and reads a body that may have only the `known` keys. */
static int enter(struct sandbox_call *call, json_t **body, const char *const *known)
{
    TRY(sandbox_call_enter(call) ?: request_json(call->request, body));
    return e2b_refuse_others(call->request, *body, "", known);
}

/* It never shortens the sandbox's life. Older SDKs always send a timeout, so one that is denied
 * leaves the sandbox's end as it was. */
static int connect_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *body = NULL;
    int64_t left_ns;
    TRY(enter(&call, &body, (const char *[]){"timeout", "memory", NULL}));
    TRY(e2b_read_timeout(&call, body, &left_ns));
    const struct record *record = &call.record;
    TRY(problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                      record_check_agent(record, "E2B API", &request->problem.words)));
    call.job.cold = json_is_false(json_object_get(body, "memory"));
    TRY(sandbox_call_blame(&call, lasting_resume(&call.job, &call.front, &call.result)));
    call.job.cold = false;
    if (record->timeouts.lifetime_ns - record_age_ns(record) < left_ns) {
        int status = lasting_extend(&call.job, left_ns, &call.front, &call.result);
        if (call.result.verdict != VERDICT_DENIED)
            TRY(sandbox_call_blame(&call, status));
    }
    return reply_sandbox(request, record->is_paused ? 201 : 200);
}

static int set_timeout(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *body = NULL;
    int64_t left_ns;
    TRY(enter(&call, &body, (const char *[]){"timeout", NULL}));
    TRY(e2b_read_timeout(&call, body, &left_ns));
    if (call.record.is_paused)
        return refuse(request, PROBLEM_CONFLICT, "sandbox %s is paused: connect to it",
                      call.job.sandbox);
    TRY(sandbox_call_blame(&call, lasting_extend(&call.job, left_ns, &call.front, &call.result)));
    return reply_nothing(request);
}

static int pause_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *body = NULL;
    TRY(enter(&call, &body, (const char *[]){"memory", NULL}));
    if (json_is_false(json_object_get(body, "memory")))
        return refuse(request, PROBLEM_BAD_REQUEST,
                      "Mayfly does not offer a pause without memory (\"memory\")");
    int paused = sandbox_pause(&call);
    /* The SDKs take any 409 to mean that it was paused already. */
    if (paused < 0 && request->problem.kind == PROBLEM_CONFLICT)
        request->problem.kind = PROBLEM_UNAVAILABLE;
    TRY(paused);
    return paused ? reply_nothing(request)
                  : refuse(request, PROBLEM_CONFLICT, "the sandbox is paused already");
}

static json_t *fork_once(struct sandbox_call *call, const struct timeouts *timeouts)
{
    struct request *request = call->request;
    CLEANUP(record_free) struct record record = {0};
    result_free(&call->result);
    call->result = (struct result){0};
    if (sandbox_start(call, timeouts, &record) == 0)
        return json_pack("{so}", "sandbox", e2b_describe(request, &record, true));
    return json_pack("{s{si ss}}", "error", "code", problem_status(request->problem.kind),
                     "message", problem_message(&request->problem).text);
}

static int fork_sandbox(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *body = NULL, *forks = json_array();
    int64_t lifetime_ns;
    TRY(enter(&call, &body, (const char *[]){"timeout", "count", NULL}));
    TRY(e2b_read_timeout(&call, body, &lifetime_ns));
    const json_t *asked = json_object_get(body, "count");
    json_int_t count = !asked || json_is_null(asked) ? 1 : json_integer_value(asked);
    if (count < 1 || count > MAX_FORKS)
        return refuse(request, PROBLEM_BAD_REQUEST, "\"count\" must be from 1 to %d", MAX_FORKS);
    if (call.record.front_data)
        TRY(set_text(&call.job.front_data, call.record.front_data, &request->problem.words));

    const struct timeouts timeouts = e2b_timeouts(lifetime_ns, call.record.timeouts.pauses_at_end);
    while (count-- > 0)
        TRY(json_array_append_new(forks, fork_once(&call, &timeouts)));
    return reply_json(request, 201, json_incref(forks));
}

static int take_snapshot(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *body = NULL;
    TRY(enter(&call, &body, (const char *[]){"name", NULL}));
    char random[21];
    text_random_id(random, sizeof random - 1);
    const char *name = e2b_text_at(body, "name") ?: random;
    return sandbox_snapshot(&call, name) ?: reply_json(request, 201, e2b_describe_snapshot(name));
}

static int remove_template(struct request *request)
{
    return snapshot_delete(request, request->parameters[0]) ?: reply_nothing(request);
}

static int refuse_by_name(struct request *request)
{
    static const char *const names[][2] = {
        {"templates",
         "template builds or lists: make an image with `mayfly image build`, or take a "
         "snapshot, and give its name as the template"},
        {"metrics", "metrics"},
        {"logs", "sandbox logs"},
        {"network", "changes to a sandbox's network: give it to create"},
        {"volume", "volumes"},
        {"secrets", "E2B's secrets: use `mayfly serve --secret`"},
        {"", "teams"},
    };
    size_t i = 0;
    while (!strstr(request->route->pattern, names[i][0]))
        i++;
    return refuse(request, PROBLEM_BAD_REQUEST, "Mayfly does not offer %s", names[i][1]);
}

#define NOT_OFFERED(pattern)                                                \
    {                                                                       \
        ANY_METHOD, pattern, refuse_by_name, ACCESS_E2B_KEY, MAX_BODY_BYTES \
    }

const struct route e2b_control_routes[] = {
    {"POST", "/sandboxes", create, ACCESS_E2B_KEY, MAX_BODY_BYTES},
    {"POST", "/v2/sandboxes", create, ACCESS_E2B_KEY, MAX_BODY_BYTES},
    {"GET", "/sandboxes", e2b_list_sandboxes, ACCESS_E2B_KEY, 0},
    {"GET", "/v2/sandboxes", e2b_list_sandboxes, ACCESS_E2B_KEY, 0},
    NOT_OFFERED("/sandboxes/metrics"),
    {"GET", "/sandboxes/{id}", get, ACCESS_E2B_KEY, 0},
    {"DELETE", "/sandboxes/{id}", kill_sandbox, ACCESS_E2B_KEY, 0},
    {"POST", "/sandboxes/{id}/connect", connect_sandbox, ACCESS_E2B_KEY, 0},
    {"POST", "/v2/sandboxes/{id}/connect", connect_sandbox, ACCESS_E2B_KEY, 0},
    {"POST", "/sandboxes/{id}/resume", connect_sandbox, ACCESS_E2B_KEY, 0},
    {"POST", "/sandboxes/{id}/timeout", set_timeout, ACCESS_E2B_KEY, 0},
    {"POST", "/sandboxes/{id}/pause", pause_sandbox, ACCESS_E2B_KEY, 0},
    {"POST", "/sandboxes/{id}/fork", fork_sandbox, ACCESS_E2B_KEY, 0},
    {"POST", "/sandboxes/{id}/snapshots", take_snapshot, ACCESS_E2B_KEY, 0},
    {"GET", "/snapshots", e2b_list_snapshots, ACCESS_E2B_KEY, 0},
    {"DELETE", "/templates/{id}", remove_template, ACCESS_E2B_KEY, 0},
    NOT_OFFERED("/templates/{rest}"),
    NOT_OFFERED("/v2/templates/{rest}"),
    NOT_OFFERED("/v3/templates/{rest}"),
    NOT_OFFERED("/sandboxes/{id}/metrics"),
    NOT_OFFERED("/sandboxes/{id}/logs"),
    NOT_OFFERED("/v2/sandboxes/{id}/logs"),
    NOT_OFFERED("/sandboxes/{id}/network"),
    NOT_OFFERED("/volumes/{rest}"),
    NOT_OFFERED("/secrets/{rest}"),
    NOT_OFFERED("/teams/{rest}"),
    {0},
};
