#include "mayfly/fronts/service/fusion.h"

#include <signal.h>
#include <string.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/json.h"
#include "mayfly/common/places.h"
#include "vmm/base/cleanup.h"

#define USUAL_TIMEOUT_SECONDS 10
#define MIN_MEGABYTES 8 /* these two are what a job may ask for */
#define MAX_MEGABYTES 32768
#define PYTEST_FILE "test_main.py"

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

/* A number in a string counts, as it does there. */
static bool read_number(const json_t *value, double *number)
{
    char *end = NULL;
    const char *text = json_string_value(value);
    *number = text ? strtod(text, &end) : json_number_value(value);
    return text ? end > text && !*end && __builtin_isfinite(*number) : json_is_number(value);
}

static double number_at(const json_t *object, const char *key, double otherwise)
{
    double number;
    return read_number(json_object_get(object, key), &number) ? number : otherwise;
}

static bool is_number(json_t *value)
{
    return read_number(value, &(double){0});
}

static bool is_text(json_t *value)
{
    return json_is_string(value);
}

static bool is_list_of_texts(json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

static bool is_map_of_files(json_t *value)
{
    const char *path;
    json_t *content;
    json_object_foreach (value, path, content)
        if (!json_is_string(content) && !json_is_null(content))
            return false;
    return json_is_object(value);
}

static const struct fusion_field {
    const char *name;
    bool (*is_right)(json_t *value);
    const char *expected;
    bool required;
} fields[] = {
    {"code", is_text, "a string", true},
    {"language", is_text, "a string", true},
    {"stdin", is_text, "a string", false},
    {"compile_timeout", is_number, "a number", false},
    {"run_timeout", is_number, "a number", false},
    {"memory_limit_MB", is_number, "a number", false},
    {"files", is_map_of_files, "an object of base64 strings", false},
    {"fetch_files", is_list_of_texts, "an array of strings", false},
    {"args", is_list_of_texts, "an array of strings", false},
};

int fusion_check(json_t *request, json_t *mistakes)
{
    for (const struct fusion_field *field = fields; field < fields + ARRAY_LENGTH(fields);
         field++) {
        json_t *value = json_object_get(request, field->name);
        if (json_is_null(value))
            json_object_del(request, field->name);
        value = json_object_get(request, field->name);
        if (value ? field->is_right(value) : !field->required)
            continue;
        json_t *mistake = json_pack(
            "{ss s[ss] so}", "type", value ? "value_error" : "missing", "loc", "body", field->name,
            "msg", json_sprintf("\"%s\" must be %s", field->name, field->expected));
        if (json_array_append_new(mistakes, mistake) < 0)
            return -ENOMEM;
    }
    return 0;
}

int fusion_note_unreadable(const struct error *why, json_t *mistakes)
{
    json_t *mistake = json_pack("{ss s[s] so}", "type", "json_invalid", "loc", "body", "msg",
                                json_text(why->text, strlen(why->text)));
    return json_array_append_new(mistakes, mistake) < 0 ? -ENOMEM : 0;
}

static json_t *files_to_write(json_t *request)
{
    json_auto_t *files = json_object();
    const char *path;
    json_t *content;
    json_object_foreach (json_object_get(request, "files"), path, content)
        if (json_is_string(content) && json_object_set(files, path, content) < 0)
            return NULL;
    return json_incref(files);
}

/* "pytest" is not a language but a way to run a file. */
static json_t *what_to_run(json_t *request)
{
    json_t *code = json_object_get(request, "code");
    if (strcmp(text_at(request, "language"), "pytest") == 0)
        return json_pack("{s[ssss] s{sO} sO?}", "command", "python3", "-m", "pytest", PYTEST_FILE,
                         "files", PYTEST_FILE, code, "args", json_object_get(request, "args"));
    return json_pack("{sO sO}", "lang", json_object_get(request, "language"), "code", code);
}

json_t *fusion_make_job(json_t *request)
{
    double megabytes = number_at(request, "memory_limit_MB", -1);
    json_int_t bytes = (json_int_t)MIN(MAX(megabytes, MIN_MEGABYTES), MAX_MEGABYTES) << 20;
    json_auto_t *job =
        json_pack("{sO? sO? so sf sf so?}", "stdin", json_object_get(request, "stdin"), "fetch",
                  json_object_get(request, "fetch_files"), "files_base64", files_to_write(request),
                  "timeout", number_at(request, "run_timeout", USUAL_TIMEOUT_SECONDS),
                  "compile_timeout", number_at(request, "compile_timeout", USUAL_TIMEOUT_SECONDS),
                  "memory", megabytes > 0 ? json_integer(bytes) : NULL);
    return json_object_update_new(job, what_to_run(request)) < 0 ? NULL : json_incref(job);
}

static bool is_one_of(const json_t *result, const char *const *verdicts)
{
    while (*verdicts && strcmp(*verdicts, text_at(result, "verdict")) != 0)
        verdicts++;
    return *verdicts;
}

#define HAS_VERDICT(result, ...) is_one_of(result, (const char *const[]){__VA_ARGS__, NULL})

/* As Python's subprocess gives it: the exit code, or minus the signal. */
static json_int_t return_code(const json_t *result)
{
    if (HAS_VERDICT(result, "ok", "failed"))
        return json_integer_value(json_object_get(result, "exit_code"));
    return -(json_integer_value(json_object_get(result, "signal")) ?: SIGKILL);
}

static json_t *describe_command(const json_t *result)
{
    bool late = HAS_VERDICT(result, "timeout", "cpu_limit");
    return json_pack("{ss sf so? sO sO}", "status", late ? "TimeLimitExceeded" : "Finished",
                     "execution_time", number_at(result, "wall_ms", 0) / 1000, "return_code",
                     late ? NULL : json_integer(return_code(result)), "stdout",
                     json_object_get(result, "stdout"), "stderr",
                     json_object_get(result, "stderr"));
}

static json_t *fetched_files(const json_t *fetch_files, const json_t *result)
{
    json_auto_t *files = json_object();
    for (size_t i = 0; i < json_array_size(fetch_files); i++) {
        const char *name = json_string_value(json_array_get(fetch_files, i));
        struct path path;
        struct error unused;
        if (path_format(&path, &unused, "%s%s", name[0] == '/' ? "" : JOB_FOLDER "/", name) < 0)
            continue;
        json_t *content = json_object_get(json_object_get(result, "files_base64"), path.text);
        if (content && json_object_set(files, name, content) < 0)
            return NULL;
    }
    return json_incref(files);
}

/* Takes the last three. */
static json_t *make_reply(const char *status, const char *message, json_t *compiled, json_t *ran,
                          json_t *files)
{
    return json_pack("{ss so so so sn so}", "status", status, "message",
                     json_text(message, strlen(message)), "compile_result", compiled, "run_result",
                     ran, "executor_pod_name", "files", files);
}

static json_t *make_refusal(const char *why)
{
    return make_reply("SandboxError", why, json_null(), json_null(), json_object());
}

json_t *fusion_make_refusal(const struct error *why)
{
    return make_refusal(why->text);
}

json_t *fusion_make_reply(const json_t *fetch_files, const json_t *result)
{
    if (HAS_VERDICT(result, "error", "invalid", "denied", "cancelled"))
        return make_refusal(text_at(result, "message"));
    const json_t *compile = json_object_get(result, "compile");
    /* Its own messages are empty, but it has no such endings to explain. */
    bool killed = HAS_VERDICT(result, "out_of_memory", "output_limit", "crashed");
    return make_reply(HAS_VERDICT(result, "ok") ? "Success" : "Failed",
                      killed ? text_at(result, "message") : "",
                      compile ? describe_command(compile) : json_null(),
                      HAS_VERDICT(result, "compile_error") ? json_null() : describe_command(result),
                      fetched_files(fetch_files, result));
}
