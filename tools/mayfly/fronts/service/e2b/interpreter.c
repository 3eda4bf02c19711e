/* The code interpreter. A cell is a job for a context, whose events are passed on as JSON lines. */
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/service/e2b/common.h"
#include "mayfly/fronts/service/job_reply.h"
#include "mayfly/fronts/service/sandbox_actions.h"
#include "mayfly/job/job_json.h"
#include "mayfly/run/contexts.h"
#include "vmm/base/io.h"

/* The client ends a cell by hanging up. */
#define MAX_CELL_NS (24ULL * 3600 * NS_PER_SECOND)

static int write_piece(const char *data, size_t size, void *sink)
{
    return sink_write(*(struct sink *)sink, data, size);
}

/* In ASCII, since the client decodes each chunk by itself. Releases `fields`. */
static int write_line(struct sink sink, const char *type, json_t *fields)
{
    json_auto_t *line = fields;
    if (json_object_set_new(line, "type", json_string(type)) < 0 ||
        json_dump_callback(line, write_piece, &sink, JSON_COMPACT | JSON_ENSURE_ASCII) < 0)
        return -ENOMEM;
    return sink_write(sink, "\n", 1);
}

static int add_output(struct feed *feed, const struct process_output *output)
{
    struct sink sink = sink_to_bytes(&feed->ready);
    if (!output)
        return write_line(sink, "keepalive", json_object());
    return write_line(sink, output->index ? "stderr" : "stdout",
                      json_pack("{so sI}", "text", json_text(output->data, output->size),
                                "timestamp", (json_int_t)realtime_ns()));
}

static int write_display(struct sink sink, json_t *display)
{
    const json_t *text = json_object_get(display, "json");
    const struct bytes source = {(char *)json_string_value(text), json_string_length(text), 0,
                                 NULL};
    /* Parsed, a large one would take memory that nobody has counted. */
    json_t *value = text && json_count_values(&source) < SMALL_BODY_BYTES
                        ? json_parse(&source, JSON_DECODE_ANY, NULL)
                        : NULL;
    if (value)
        TRY(json_object_set_new(display, "json", value));
    TRY(json_object_set(display, "is_main_result", json_object_get(display, "is_value")));
    json_object_del(display, "is_value");
    return write_line(sink, "result", json_incref(display));
}

/* What stopped the cell from outside counts for more than the exception that this caused. */
static int write_error(struct sink sink, const json_t *result)
{
    const json_t *exception = json_object_get(result, "exception");
    const char *verdict = e2b_text_at(result, "verdict") ?: "",
               *cause = e2b_text_at(result, "message");
    if (!cause && json_is_object(exception))
        return write_line(sink, "error",
                          json_pack("{sO sO sO}", "name", json_object_get(exception, "name"),
                                    "value", json_object_get(exception, "message"), "traceback",
                                    json_object_get(exception, "traceback")));
    if (verdict_find(verdict) == VERDICT_OK)
        return 0;
    return write_line(sink, "error",
                      json_pack("{ss ss ss}", "name", verdict, "value",
                                cause ?: "the interpreter has ended", "traceback", ""));
}

static int write_ending(struct sink sink, const json_t *result)
{
    double count = json_number_value(json_object_get(result, "execution_count"));
    TRY(write_line(sink, "number_of_executions",
                   json_pack("{sI}", "execution_count", (json_int_t)count)));
    size_t index;
    json_t *display;
    json_array_foreach (json_object_get(result, "displays"), index, display)
        TRY(write_display(sink, display));
    if (json_is_true(json_object_get(result, "truncated")))
        TRY(write_line(sink, "stderr",
                       json_pack("{ss sI}", "text",
                                 "mayfly: the cell's output was cut (max_output)\n", "timestamp",
                                 (json_int_t)realtime_ns())));
    return write_error(sink, result) ?: write_line(sink, "end_of_execution", json_object());
}

static int make_ending(struct request *request, const struct stored_job *job, struct blob *ending)
{
    json_t *result = NULL;
    struct blob_writer writer = {ending, &request->account->room};
    int status =
        job_reply_load_result(request, job, &result) ?: write_ending(blob_sink(&writer), result);
    json_decref(result);
    request_return_memory(request);
    return status;
}

static const struct job_event_style json_lines = {"application/x-ndjson", add_output, make_ending};

static int read_body(struct sandbox_call *call, json_t **body)
{
    TRY(sandbox_call_enter(call) ?: request_json(call->request, body));
    const char *language = e2b_text_at(*body, "language") ?: "python";
    /* The SDKs show their users the words of no other refusal. */
    if (strcasecmp(language, "python") != 0)
        return refuse(call->request, PROBLEM_NOT_FOUND,
                      "Mayfly's interpreter offers only python, and not '%s': use commands.run",
                      language);
    return 0;
}

static json_t *make_cell(const struct sandbox_call *call, json_t *code, const char *context)
{
    uint64_t timeout_ns =
        MIN(MAX_CELL_NS, policy_ceiling(call->policy, call->job.tenant, max.timeout_ns));
    return json_pack("{ss sO ss ss sb so}", "lang", "python", "code", code, "context", context,
                     "ipython", "auto", "no_echo", true, "timeout",
                     json_sprintf("%jums", (uintmax_t)(timeout_ns / NS_PER_MS)));
}

static int list(struct sandbox_call *call, json_t *described)
{
    json_auto_t *all = json_array();
    TRY(sandbox_call_blame(call, contexts_list(&call->job, &call->front, all, &call->result)));
    size_t index;
    const json_t *context;
    json_array_foreach (all, index, context)
        TRY(json_array_append_new(
            described, json_pack("{sO ss sO}", "id", json_object_get(context, "name"), "language",
                                 "python", "cwd", json_object_get(context, "workdir"))));
    return 0;
}

/* Naming it in a job would make it. */
static int require_context(struct sandbox_call *call, const char *id)
{
    json_auto_t *all = json_array();
    TRY(list(call, all));
    for (size_t i = 0; i < json_array_size(all); i++)
        if (strcmp(e2b_text_at(json_array_get(all, i), "id"), id) == 0)
            return 0;
    return refuse(call->request, PROBLEM_NOT_FOUND, "the sandbox has no context '%s'", id);
}

static int execute(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *body = NULL;
    TRY(read_body(&call, &body));
    const char *context = e2b_text_at(body, "context_id") ?: DEFAULT_CONTEXT;
    if (!json_is_string(json_object_get(body, "code")))
        return refuse(request, PROBLEM_BAD_REQUEST, "\"code\" must be a string");
    if (strcmp(context, DEFAULT_CONTEXT) != 0)
        TRY(require_context(&call, context));
    json_auto_t *job = make_cell(&call, json_object_get(body, "code"), context);
    TRY(json_object_set(job, "env", json_object_get(body, "env_vars") ?: json_null()));
    json_decref(TAKE(body));
    struct job_id id;
    return e2b_submit(request, TAKE(job), false, &id)
               ?: job_reply_events(request, id.text, &json_lines);
}

static int create_context(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *body = NULL, *result = NULL, *nothing = json_string("\n");
    struct path workdir;
    char id[17];
    text_random_id(id, sizeof id - 1);
    TRY(read_body(&call, &body) ?: e2b_path(&call, NULL, e2b_text_at(body, "cwd") ?: "", &workdir));
    json_auto_t *job = make_cell(&call, nothing, id);
    TRY(json_object_set_new(job, "workdir", json_any_string(workdir.text)));
    TRY(e2b_run(request, TAKE(job), false, &result));
    return reply_json(request, 200,
                      json_pack("{ss ss so}", "id", id, "language", "python", "cwd",
                                json_any_string(workdir.text)));
}

static int list_contexts(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    json_auto_t *all = json_array();
    return sandbox_call_enter(&call) ?: list(&call, all) ?: reply_json(request, 200, json_incref(all));
}

const struct route e2b_interpreter_routes[] = {
    {"POST", "/execute", execute, ACCESS_E2B_SANDBOX, MAX_JOB_JSON_BYTES},
    {"GET", "/contexts", list_contexts, ACCESS_E2B_CONTEXTS, 0},
    {"POST", "/contexts", create_context, ACCESS_E2B_CONTEXTS, 0},
    {"DELETE", "/contexts/{name}", sandbox_end_context, ACCESS_E2B_CONTEXTS, 0},
    {"POST", "/contexts/{name}/restart", sandbox_end_context, ACCESS_E2B_CONTEXTS, 0},
    {0},
};
