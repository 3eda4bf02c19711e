#include "mayfly/fronts/service/e2b/common.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/run/files.h"

const struct route *const e2b_route_tables[] = {
    e2b_process_routes,     e2b_file_routes,    e2b_watch_routes,
    e2b_interpreter_routes, e2b_control_routes, NULL,
};

struct e2b_settings e2b_settings_of(const struct record *record)
{
    json_auto_t *data = json_loads(record->front_data ?: "{}", 0, NULL);
    const json_t *own = json_object_get(data, "e2b");
    struct e2b_settings settings = {
        .auto_resume = json_is_true(json_object_get(own, "auto_resume")),
        .may_be_public = json_is_true(json_object_get(own, "may_be_public")),
    };
    snprintf(settings.template, sizeof settings.template, "%s",
             e2b_text_at(own, "template") ?: record->setup.image);
    return settings;
}

char *e2b_settings_to_text(const struct e2b_settings *settings)
{
    json_auto_t *data =
        json_pack("{s{ss sb sb}}", "e2b", "template", settings->template, "auto_resume",
                  settings->auto_resume, "may_be_public", settings->may_be_public);
    return json_dumps(data, JSON_COMPACT);
}

const char *e2b_text_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

int e2b_submit(struct request *request, json_t *job, bool detach, struct job_id *id)
{
    TRY(request_replace_body_with_json(request, job));
    const struct submission submission = {
        .text = &request->body, .sandbox = request->sandbox, .detach = detach};
    return jobs_submit(request, &submission, id);
}

int e2b_run(struct request *request, json_t *job, bool detach, json_t **result)
{
    struct job_id id;
    TRY(e2b_submit(request, job, detach, &id));
    TRY(jobs_await_result(request, id.text, result));
    request_return_memory(request);
    enum verdict verdict = verdict_find(e2b_text_at(*result, "verdict") ?: "");
    if (verdict == VERDICT_OK)
        return 0;
    const char *cause = verdict == VERDICT_FAILED ? "stderr" : "message";
    cause = e2b_text_at(*result, cause) ?: "it failed";
    return refuse(request,
                  verdict == VERDICT_DENIED  ? PROBLEM_DENIED
                  : verdict == VERDICT_ERROR ? PROBLEM_INTERNAL
                                             : PROBLEM_BAD_REQUEST,
                  "%.*s", (int)strcspn(cause, "\n"), cause);
}

struct path e2b_home(const struct record *record, const char *user)
{
    struct path home;
    bool is_root = user && strcmp(user, "root") == 0;
    snprintf(home.text, sizeof home.text, "%s%s",
             !user     ? record->setup.workdir
             : is_root ? "/"
                       : "/home/",
             user ?: "");
    return home;
}

int e2b_path(struct sandbox_call *call, const char *user, const char *path, struct path *absolute)
{
    if (path[0] == '~' && (path[1] == '\0' || path[1] == '/'))
        path += 1 + strspn(path + 1, "/");
    return sandbox_call_blame(
        call,
        files_make_absolute(absolute, e2b_home(&call->record, user).text, path, &call->result));
}
