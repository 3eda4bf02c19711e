/* /v1/sandboxes/ID/processes */
#include "mayfly/fronts/service/feed.h"
#include "mayfly/fronts/service/jobs.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/job/job_json.h"
#include "vmm/base/io.h"

#define MAX_INPUT_BYTES (64 << 20)

static int start_process(struct request *request)
{
    CLEANUP(record_free) struct record record = {0};
    TRY(sandbox_find(request, request->parameters[0], &record));
    return jobs_submit_and_reply(
        request,
        (struct submission){.text = &request->body, .sandbox = record.id.text, .detach = true},
        true);
}

static int list_processes(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *all = json_array();
    TRY(sandbox_call_enter(&call));
    TRY(sandbox_call_blame(&call, processes_list(&call.job, &call.front, all, &call.result)));
    return reply_json(request, 200, json_pack("{sO}", "processes", all));
}

static int read_pid(struct request *request, uint32_t *pid)
{
    return problem_blame(&request->problem, PROBLEM_NOT_FOUND,
                         set_pid(pid, request->parameters[1], &request->problem.words));
}

static int get_process(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    CLEANUP(process_follower_close) struct process_follower follower = PROCESS_FOLLOWER_NONE;
    uint32_t pid = 0;
    TRY(sandbox_call_enter(&call) ?: read_pid(request, &pid));
    int waits = request_flag(request, "wait");
    TRY(waits);
    int64_t wait_ns = waits ? INT64_MAX : 0;
    const char *timeout = request_query(request, "timeout");
    if (timeout)
        TRY(problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                          set_duration(&wait_ns, timeout, &request->problem.words)));
    TRY(sandbox_call_blame(
        &call, process_await(&follower, &call.job, pid, wait_ns, &call.front, &call.result)));
    return reply_json(request, 200, json_incref(follower.description));
}

static int fill_events(struct feed *feed)
{
    struct sandbox_feed *self = (struct sandbox_feed *)feed;
    struct process_output output;
    int news = process_next(&self->follower, &output, monotonic_ns() + FEED_KEEP_ALIVE_NS);
    if (news < 0)
        return sandbox_feed_add_error(self, news);
    if (news == PROCESS_NO_NEWS)
        return feed_add_event(feed, NULL, NULL);
    if (news == PROCESS_IS_DONE)
        return feed_add_event(feed, "end", json_incref(self->follower.description)) ?: 1;
    return feed_add_event(feed, output.index ? "stderr" : "stdout",
                          process_output_to_json(&output));
}

static int get_events(struct request *request)
{
    AUTO_SANDBOX_FEED(feed);
    struct frame_follow follow = {.flags = FOLLOW_TO_END};
    TRY(sandbox_feed_begin(&feed, request, fill_events) ?: read_pid(request, &follow.pid));
    TRY(request_number(request, "stdout_offset", 0, INT64_MAX, &follow.offsets[0]));
    TRY(request_number(request, "stderr_offset", 0, INT64_MAX, &follow.offsets[1]));
    struct sandbox_call *call = &feed->call;
    TRY(sandbox_call_blame(
        call, process_follow(&feed->follower, &call->job, &follow, &call->front, &call->result)));
    return sandbox_feed_reply(&feed, "text/event-stream", 0);
}

static int tell(struct request *request, struct process_order order)
{
    AUTO_SANDBOX_CALL(call, request);
    TRY(sandbox_call_enter(&call) ?: read_pid(request, &order.control.pid));
    TRY(sandbox_call_blame(&call, process_tell(&call.job, &order, &call.front, &call.result)));
    return reply_nothing(request);
}

static int write_stdin(struct request *request)
{
    int closes = request_flag(request, "close");
    TRY(closes);
    if (request->body.size > 0 || !closes)
        TRY(tell(request,
                 (struct process_order){.control.action = PROCESS_WRITE, .input = &request->body}));
    return closes ? tell(request, (struct process_order){.control.action = PROCESS_CLOSE_STDIN})
                  : 0;
}

static int resize(struct request *request)
{
    struct process_order order = {.control.action = PROCESS_RESIZE};
    return request_one_value(request, "terminal_size", "\"ROWSxCOLUMNS\"", set_window,
                             &order.control.window)
               ?: tell(request, order);
}

static int send_signal(struct request *request)
{
    struct process_order order = {.control.action = PROCESS_SIGNAL};
    return request_one_value(request, "signal", "SIGNAL", set_signal, &order.control.signal)
               ?: tell(request, order);
}

const struct route process_routes[] = {
    {"POST", "/v1/sandboxes/{id}/processes", start_process, ACCESS_TENANT, MAX_JOB_JSON_BYTES},
    {"GET", "/v1/sandboxes/{id}/processes", list_processes, ACCESS_TENANT, 0},
    {"GET", "/v1/sandboxes/{id}/processes/{pid}", get_process, ACCESS_TENANT, 0},
    {"GET", "/v1/sandboxes/{id}/processes/{pid}/events", get_events, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/processes/{pid}/stdin", write_stdin, ACCESS_TENANT,
     MAX_INPUT_BYTES},
    {"POST", "/v1/sandboxes/{id}/processes/{pid}/resize", resize, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/processes/{pid}/signal", send_signal, ACCESS_TENANT, 0},
    {0},
};
