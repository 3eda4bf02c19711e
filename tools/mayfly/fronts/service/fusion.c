#include "mayfly/fronts/service/fusion.h"

#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/plan/language.h"
#include "vmm/base/cleanup.h"

#define USUAL_TIMEOUT_SECONDS 10
#define MIN_MEGABYTES 8 /* these two are what a job may ask for */
#define MAX_MEGABYTES 32768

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

static int note(json_t *mistakes, const char *type, const char *field, json_t *words)
{
    json_t *mistake = json_pack("{ss s[ss] so}", "type", type, "loc", "body", field, "msg", words);
    return json_array_append_new(mistakes, mistake) < 0 ? -ENOMEM : 0;
}

static int check_language(const char *name, json_t *mistakes)
{
    struct error why;
    if (!name || language_is_known(name, &why))
        return 0;
    return note(mistakes, "literal_error", "language", json_any_string(why.text));
}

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
        TRY(note(mistakes, value ? "value_error" : "missing", field->name,
                 json_sprintf("\"%s\" must be %s", field->name, field->expected)));
    }
    return check_language(json_string_value(json_object_get(request, "language")), mistakes);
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
        if (json_is_string(content) && !strstr(path, "IGNORE_THIS_FILE") &&
            json_object_set(files, path, content) < 0)
            return NULL;
    return json_incref(files);
}

/* Only pytest takes arguments. */
static json_t *what_to_run(json_t *request)
{
    bool is_pytest = strcmp(json_string_at(request, "language"), "pytest") == 0;
    return json_pack("{sO sO sO*}", "lang", json_object_get(request, "language"), "code",
                     json_object_get(request, "code"), "args",
                     is_pytest ? json_object_get(request, "args") : NULL);
}

json_t *fusion_make_job(json_t *request)
{
    double megabytes = number_at(request, "memory_limit_MB", -1);
    json_int_t bytes = (json_int_t)MIN(MAX(megabytes, MIN_MEGABYTES), MAX_MEGABYTES) << 20;
    json_auto_t *job =
        json_pack("{sO? sO? sO? so sf sf so?}", "meta", json_object_get(request, "fetch_files"),
                  "stdin", json_object_get(request, "stdin"), "fetch",
                  json_object_get(request, "fetch_files"), "files_base64", files_to_write(request),
                  "timeout", number_at(request, "run_timeout", USUAL_TIMEOUT_SECONDS),
                  "compile_timeout", number_at(request, "compile_timeout", USUAL_TIMEOUT_SECONDS),
                  "memory", megabytes > 0 ? json_integer(bytes) : NULL);
    return json_object_update_new(job, what_to_run(request)) < 0 ? NULL : json_incref(job);
}
