/* The routes for a sandbox's files. Each takes ?user. */
#include "mayfly/fronts/service/file_replies.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/tar.h"
#include "mayfly/run/one_file.h"
#include "vmm/base/io.h"

static int enter(struct sandbox_call *call)
{
    return sandbox_call_enter(call)
               ?: sandbox_call_act_as(call, request_query(call->request, "user"));
}

static int read_mode(struct request *request, struct file_mode *mode)
{
    const char *digits = request_query(request, "mode");
    return digits ? problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                                  set_file_mode(mode, digits, &request->problem.words))
                  : 0;
}

static int get_file(struct request *request)
{
    const char *user = request_query(request, "user");
    int status = reply_file(request, request->parameters[1], user);
    /* Clients that know nothing of "errno" rely on this status for all that cannot be read. */
    if (!user && (request->problem.os_error == EACCES || request->problem.os_error == EINVAL))
        request->problem.kind = PROBLEM_NOT_FOUND;
    return status;
}

static int put_file(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    struct file_mode mode = {0};
    TRY(enter(&call) ?: read_mode(request, &mode) ?: request_make_room(request));
    TRY(sandbox_call_blame(&call, one_file_write(&call.job, request->parameters[1], &request->body,
                                                 mode, &call.front, &call.result)));
    return reply_nothing(request);
}

static int get_archive(struct request *request)
{
    return tar_reply(request, request->parameters[1], request_query(request, "user"));
}

static int put_archive(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    return enter(&call) ?: tar_put(&call, request->parameters[1]) ?: reply_nothing(request);
}

static int act(struct request *request, enum file_action action)
{
    AUTO_SANDBOX_CALL(call, request);
    uint64_t depth = 1;
    struct file_mode mode = {.bits = 0755};
    const char *destination = request_query(request, "to");
    TRY(enter(&call) ?: read_mode(request, &mode));
    TRY(request_number(request, "depth", 1, FILE_MAX_DEPTH, &depth));
    if (action == FILE_MOVE && (!destination || !destination[0]))
        return refuse(request, PROBLEM_BAD_REQUEST, "give the new path as ?to=PATH");
    const struct file_request asked = {action, request->parameters[1], destination, (unsigned)depth,
                                       .mode = mode.bits};
    TRY(reply_file_call(&call, asked, action == FILE_LIST ? "files" : "file", file_info_to_json));
    return action == FILE_REMOVE ? reply_nothing(request) : 0;
}

static int stat_file(struct request *request)
{
    return act(request, FILE_STAT);
}

static int list_folder(struct request *request)
{
    return act(request, FILE_LIST);
}

static int make_folder(struct request *request)
{
    return act(request, FILE_MAKE);
}

static int move_file(struct request *request)
{
    return act(request, FILE_MOVE);
}

static int remove_file(struct request *request)
{
    return act(request, FILE_REMOVE);
}

static int fill_changes(struct feed *feed)
{
    struct sandbox_feed *self = (struct sandbox_feed *)feed;
    struct file_event event;
    int found = files_next_event(&self->watch, &event, monotonic_ns() + FEED_KEEP_ALIVE_NS);
    if (found < 0)
        return sandbox_feed_add_error(self, found);
    return feed_add_event(feed, found ? "change" : NULL, found ? file_event_to_json(&event) : NULL);
}

static int watch_folder(struct request *request)
{
    AUTO_SANDBOX_FEED(feed);
    uint64_t depth = 1;
    TRY(sandbox_feed_begin(&feed, request, fill_changes));
    struct sandbox_call *call = &feed->call;
    TRY(sandbox_call_act_as(call, request_query(request, "user")));
    TRY(request_number(request, "depth", 1, FILE_MAX_DEPTH, &depth));
    TRY(sandbox_call_blame(call, files_watch(&feed->watch, &call->job, request->parameters[1],
                                             (unsigned)depth, &call->front, &call->result)));
    TRY(feed_add_event(&feed->feed, "start", json_object()));
    return sandbox_feed_reply(&feed, "text/event-stream", 0);
}

const struct route file_routes[] = {
    {"GET", "/v1/sandboxes/{id}/files/{path}", get_file, ACCESS_TENANT, 0},
    {"PUT", "/v1/sandboxes/{id}/files/{path}", put_file, ACCESS_TENANT, BODY_FITS_DISK},
    {"DELETE", "/v1/sandboxes/{id}/files/{path}", remove_file, ACCESS_TENANT, 0},
    {"GET", "/v1/sandboxes/{id}/archive/{path}", get_archive, ACCESS_TENANT, 0},
    {"PUT", "/v1/sandboxes/{id}/archive/{path}", put_archive, ACCESS_TENANT, BODY_FITS_DISK},
    {"GET", "/v1/sandboxes/{id}/stat/{path}", stat_file, ACCESS_TENANT, 0},
    {"GET", "/v1/sandboxes/{id}/list/{path}", list_folder, ACCESS_TENANT, 0},
    {"GET", "/v1/sandboxes/{id}/watch/{path}", watch_folder, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/mkdir/{path}", make_folder, ACCESS_TENANT, 0},
    {"POST", "/v1/sandboxes/{id}/move/{path}", move_file, ACCESS_TENANT, 0},
    {0},
};
