/* envd's process.Process. A command is a detached job, which is then followed. */
#include <signal.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/fronts/service/e2b/connect.h"
#include "mayfly/job/json_values.h"
#include "mayfly/run/files.h"
#include "vmm/base/io.h"

#define SIGNAL_PREFIX "SIGNAL_"

static int add_event(struct feed *feed, const char *name, json_t *fields)
{
    return connect_add(feed, json_pack("{s{so}}", "event", name, fields));
}

static int add_end(struct feed *feed, const struct frame_exit *report)
{
    struct result end = {0};
    process_judge(report, &end);
    if (end.verdict == VERDICT_TIMEOUT)
        return connect_end(feed, "deadline_exceeded", end.message.text);
    json_t *status =
        end.exited ? json_sprintf("exit status %d", end.exit_code) : json_string(end.message.text);
    TRY(add_event(feed, "end",
                  json_pack("{si sb sO* so}", "exitCode", end.exited ? end.exit_code : -1, "exited",
                            end.exited, "error", end.verdict == VERDICT_OK ? NULL : status,
                            "status", status)));
    return connect_end(feed, NULL, NULL);
}

static int fill(struct feed *feed)
{
    struct sandbox_feed *self = (struct sandbox_feed *)feed;
    const struct frame_process *process = &self->follower.process;
    struct process_output output;
    int news = process_next(&self->follower, &output, monotonic_ns() + self->keep_alive_ns);
    int ended = connect_check(self, news);
    if (ended != 0)
        return ended;
    if (news == PROCESS_NO_NEWS)
        return add_event(feed, "keepalive", json_object());
    if (news == PROCESS_IS_DONE)
        return add_end(feed, &process->exit);
    if (news == PROCESS_SKIPPED)
        return connect_end(feed, "data_loss", "the output was not read in time, and some is lost");
    const char *stream = process->flags & PROCESS_ON_TERMINAL ? "pty"
                         : output.index                       ? "stderr"
                                                              : "stdout";
    return add_event(feed, "data",
                     json_pack("{so}", stream, json_base64(output.data, output.size)));
}

static int follow(struct sandbox_feed **feed, uint32_t pid, uint32_t flags)
{
    struct sandbox_call *call = &(*feed)->call;
    const struct frame_follow request = {.pid = pid, .flags = FOLLOW_TO_END | flags};
    TRY(sandbox_call_blame(call, process_follow(&(*feed)->follower, &call->job, &request,
                                                &call->front, &call->result)));
    TRY(add_event(&(*feed)->feed, "start", json_pack("{sI}", "pid", (json_int_t)pid)));
    return sandbox_feed_reply(feed, CONNECT_STREAM_TYPE, 0);
}

/* As ROWSxCOLUMNS, or NULL if the message has no terminal. */
static json_t *size_of(const json_t *message)
{
    const json_t *pty = json_object_get(message, "pty"), *size = json_object_get(pty, "size");
    if (!json_is_object(pty))
        return NULL;
    return json_sprintf("%" JSON_INTEGER_FORMAT "x%" JSON_INTEGER_FORMAT,
                        json_integer_value(json_object_get(size, "rows")) ?: 24,
                        json_integer_value(json_object_get(size, "cols")) ?: 80);
}

/* NULL for no limit. */
static json_t *duration(uint64_t ns)
{
    return ns == 0 || ns == NO_QUOTA ? NULL : json_sprintf("%jums", (uintmax_t)(ns / NS_PER_MS));
}

/* A job would make it, which would hide a mistake that E2B reports. */
static int require_workdir(struct sandbox_call *call, const char *path)
{
    const struct file_request stat = {.action = FILE_STAT, .path = path};
    int status = files_call(&call->job, &stat, &call->front, &call->result);
    if (call->result.os_error == ENOENT)
        return refuse(call->request, PROBLEM_BAD_REQUEST, "cwd '%s' does not exist", path);
    /* Another user's folder may be closed to the sandbox's own. */
    if (call->result.os_error)
        call->result = (struct result){0};
    else
        TRY(sandbox_call_blame(call, status));
    return 0;
}

/* envd names the user, whose home is the only sign of its name here. */
static json_t *make_env(const struct path *home, json_t *given)
{
    const char *name = strrchr(home->text, '/') + 1;
    bool is_home = strcmp(home->text, "/root") == 0 ||
                   (name == home->text + strlen("/home/") && strstr(home->text, "/home/"));
    if (!is_home || (given && !json_is_object(given)))
        return json_incref(given);
    json_t *env =
        json_pack("{so so}", "USER", json_any_string(name), "LOGNAME", json_any_string(name));
    json_object_update(env, given);
    return env;
}

/* The SDKs send a timeout whether or not their user gave one, so a ceiling lowers it. */
static int make_job(struct sandbox_call *call, const json_t *message, json_t **job)
{
    struct request *request = call->request;
    const json_t *config = json_object_get(message, "process");
    AUTO_FREE char *user = NULL;
    struct path workdir;
    TRY(connect_read_user(request, &user));
    TRY(e2b_path(call, user, e2b_text_at(config, "cwd") ?: "", &workdir));
    if (!e2b_text_at(config, "cmd"))
        return refuse(request, PROBLEM_BAD_REQUEST, "\"process\" needs \"cmd\"");
    if (e2b_text_at(config, "cwd"))
        TRY(require_workdir(call, workdir.text));

    const struct path home = e2b_home(&call->record, user);
    const char *tenant = request->caller.tenant;
    uint64_t asked_ns = (uint64_t)connect_header_ns(request, "Connect-Timeout-Ms", NS_PER_MS);
    uint64_t timeout_ns = MIN(asked_ns, policy_ceiling(call->policy, tenant, max.timeout_ns));
    *job = json_pack(
        "{s[s] sO? so? so so? sb sb so? so? so?}", "command", e2b_text_at(config, "cmd"), "args",
        json_object_get(config, "args"), "env", make_env(&home, json_object_get(config, "envs")),
        "workdir", json_any_string(workdir.text), "user", user ? json_any_string(user) : NULL,
        "open_stdin", !json_is_false(json_object_get(message, "stdin")), "await_follower", true,
        "terminal_size", size_of(message), "timeout", duration(timeout_ns), "cpu_time",
        duration(policy_ceiling(call->policy, tenant, max.cpu_time_ns)));
    return *job ? 0 : -ENOMEM;
}

static int start(struct request *request)
{
    AUTO_SANDBOX_FEED(feed);
    json_auto_t *job = NULL, *result = NULL;
    TRY(connect_begin(&feed, request, fill));
    {
        json_auto_t *message = NULL;
        TRY(connect_read(request, &message));
        TRY(make_job(&feed->call, message, &job));
    }
    TRY(e2b_run(request, TAKE(job), true, &result));
    uint32_t pid = (uint32_t)json_number_value(json_object_get(result, "pid"));
    int status = follow(&feed, pid, 0);
    /* The client will take it that the command is not running. */
    const struct process_order kill = {.control = {pid, PROCESS_SIGNAL, SIGKILL}};
    if (status == -EDQUOT && feed)
        process_tell(&feed->call.job, &kill, &feed->call.front, &(struct result){0});
    return status;
}

static int read_pid(struct request *request, json_t **message, uint32_t *pid)
{
    TRY(connect_read(request, message));
    const json_t *value = json_object_get(json_object_get(*message, "process"), "pid");
    if (!value)
        return refuse(request, PROBLEM_BAD_REQUEST,
                      "Mayfly finds a process by its pid, not by a tag");
    return problem_blame(&request->problem, PROBLEM_NOT_FOUND,
                         read_scalar(set_pid, pid, value, &request->problem.words));
}

static int attach(struct request *request)
{
    AUTO_SANDBOX_FEED(feed);
    json_auto_t *message = NULL;
    uint32_t pid = 0;
    TRY(connect_begin(&feed, request, fill) ?: read_pid(request, &message, &pid));
    json_decref(TAKE(message));
    request_drop_body(request);
    return follow(&feed, pid, FOLLOW_FROM_NOW);
}

static int list(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *all = json_array(), *running = json_array();
    TRY(sandbox_call_enter(&call));
    TRY(sandbox_call_blame(&call, processes_list(&call.job, &call.front, all, &call.result)));
    size_t index;
    json_t *process;
    json_array_foreach (all, index, process) {
        json_t *words = json_object_get(process, "command");
        if (strcmp(e2b_text_at(process, "state"), "running") != 0)
            continue;
        TRY(json_array_append_new(running, json_pack("{sO s{sO* sO sO}}", "pid",
                                                     json_object_get(process, "pid"), "config",
                                                     "cmd", json_array_get(words, 0), "args", words,
                                                     "cwd", json_object_get(process, "workdir"))));
        json_array_remove(words, 0);
    }
    return reply_json(request, 200, json_pack("{sO}", "processes", running));
}

static int set_envd_signal(void *field, const char *text, struct error *error)
{
    bool has_prefix = strncmp(text, SIGNAL_PREFIX, strlen(SIGNAL_PREFIX)) == 0;
    return set_signal(field, text + (has_prefix ? strlen(SIGNAL_PREFIX) : 0), error);
}

static int read_order(const json_t *message, struct frame_control *control, struct bytes *input,
                      struct error *error)
{
    json_t *data = json_object_get(message, "input");
    json_auto_t *size = size_of(message);
    switch (control->action) {
    case PROCESS_SIGNAL:
        return read_scalar(set_envd_signal, &control->signal,
                           json_object_get(message, "signal") ?: json_null(), error);
    case PROCESS_RESIZE:
        return read_scalar(set_window, &control->window, size ?: json_null(), error);
    case PROCESS_WRITE:
        data = json_object_get(data, "stdin") ?: json_object_get(data, "pty");
        return data ? read_base64(input, data, error) : 0;
    default:
        return 0;
    }
}

static int tell(struct request *request, enum process_action action)
{
    AUTO_SANDBOX_CALL(call, request);
    CLEANUP(bytes_free) struct bytes input = {0};
    CLEANUP(blob_free) struct blob spooled = {0};
    struct process_order order = {.control.action = action, .input = &request->body};
    json_auto_t *message = NULL;
    TRY(sandbox_call_enter(&call) ?: read_pid(request, &message, &order.control.pid));
    TRY(problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                      read_order(message, &order.control, &input, &request->problem.words)));

    /* The process may be slow to take it, so it waits on the disk. */
    json_decref(TAKE(message));
    TRY(request_blame_disk(request, "input",
                           blob_append(&spooled, &request->account->room, input.data, input.size)));
    bytes_free(&input);
    TRY(request_replace_body(request, &spooled));
    TRY(sandbox_call_blame(&call, process_tell(&call.job, &order, &call.front, &call.result)));
    return reply_json(request, 200, json_object());
}

static int send_input(struct request *request)
{
    return tell(request, PROCESS_WRITE);
}

static int close_stdin(struct request *request)
{
    return tell(request, PROCESS_CLOSE_STDIN);
}

static int send_signal(struct request *request)
{
    return tell(request, PROCESS_SIGNAL);
}

static int update(struct request *request)
{
    return tell(request, PROCESS_RESIZE);
}

static int stream_input(struct request *request)
{
    return refuse(request, PROBLEM_BAD_REQUEST, "Mayfly does not offer StreamInput: use SendInput");
}

/* Whoever has got this far has a sandbox that runs, or that would resume. */
static int check_health(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    TRY(sandbox_call_enter(&call));
    return call.record.is_paused ? refuse(request, PROBLEM_BAD_GATEWAY, "the sandbox is paused")
                                 : reply_nothing(request);
}

const struct route e2b_process_routes[] = {
    {"POST", "/process.Process/Start", start, ACCESS_E2B_SANDBOX, MAX_CONNECT_BYTES},
    {"POST", "/process.Process/Connect", attach, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/process.Process/List", list, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/process.Process/SendInput", send_input, ACCESS_E2B_SANDBOX, MAX_CONNECT_BYTES},
    {"POST", "/process.Process/CloseStdin", close_stdin, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/process.Process/SendSignal", send_signal, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/process.Process/Update", update, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/process.Process/StreamInput", stream_input, ACCESS_E2B_SANDBOX, 0},
    {"GET", "/health", check_health, ACCESS_E2B_SANDBOX, 0},
    {0},
};
