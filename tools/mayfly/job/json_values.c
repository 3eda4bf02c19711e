#include "mayfly/job/json_values.h"

#include <ctype.h>
#include <sodium/utils.h>
#include <stdio.h>
#include <string.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/places.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

/* From here on a double no longer holds every whole number. */
#define MAX_EXACT_INTEGER 9007199254740992.0

#define COMPARISONS                                                                             \
    "it must be \"lines\", \"exact\", \"tokens\" or {\"float\": 1e-6}, and an object may also " \
    "have \"by\", \"ignore_case\" and \"exact_integers\""

/* Adding one looks through all the others. */
#define MAX_VARIABLES 4096

bool key_is(const char *typed, const char *known)
{
    for (;; typed++, known++) {
        typed += strspn(typed, "_- ");
        known += *known == '_';
        if (tolower((unsigned char)*typed) != *known || !*known)
            return !*typed && !*known;
    }
}

static int format_number(char *text, size_t capacity, double number, struct error *error)
{
    if (number >= MAX_EXACT_INTEGER || number <= -MAX_EXACT_INTEGER)
        return fail(error, EINVAL, "the number is too large to keep exactly: write it as a string");
    bool is_whole = (double)(int64_t)number == number;
    snprintf(text, capacity, is_whole ? "%.0f" : "%.15g", number);
    return 0;
}

int read_scalar(setter *set, void *field, const json_t *value, struct error *error)
{
    char number[32];
    if (json_is_boolean(value))
        return set(field, json_is_true(value) ? "true" : "false", error);
    if (json_is_number(value)) {
        TRY(format_number(number, sizeof number, json_number_value(value), error));
        return set(field, number, error);
    }
    if (!json_is_string(value))
        return fail(error, EINVAL, "it must be a string, a number or a boolean");
    if (strlen(json_string_value(value)) != json_string_length(value))
        return fail(error, EINVAL, "Linux cannot take a NUL here");
    return set(field, json_string_value(value), error);
}

static int set_bytes(void *field, const char *text, struct error *error)
{
    (void)error;
    return bytes_append_text(field, text);
}

int read_bytes(void *field, json_t *value, struct error *error)
{
    bytes_free(field);
    if (json_is_string(value))
        return bytes_append(field, json_string_value(value), json_string_length(value));
    if (json_is_number(value))
        return read_scalar(set_bytes, field, value, error);
    return fail(error, EINVAL, "it must be a string");
}

int read_words(void *field, json_t *value, struct error *error)
{
    if (!json_is_array(value))
        return fail(error, EINVAL, "it must be an array of strings");
    texts_free(field);
    for (size_t i = 0; i < json_array_size(value); i++)
        TRY(read_scalar(set_appended, field, json_array_get(value, i), error));
    return 0;
}

int read_command(void *field, json_t *value, struct error *error)
{
    if (!json_is_string(value))
        return read_words(field, value, error);
    json_auto_t *words = json_pack("[ssO]", "sh", "-c", value);
    return words ? read_words(field, words, error) : -ENOMEM;
}

int read_destinations(void *field, json_t *value, struct error *error)
{
    CLEANUP(texts_free) struct texts words = {0};
    TRY(read_words(&words, value, error));
    texts_free(field);
    for (size_t i = 0; i < words.count; i++)
        TRY(set_destination(field, words.items[i], error));
    return 0;
}

int read_secrets(void *field, json_t *value, struct error *error)
{
    return secrets_add_json(field, value, error);
}

int read_paths(void *field, json_t *value, struct error *error)
{
    CLEANUP(texts_free) struct texts words = {0};
    TRY(read_words(&words, value, error));
    if (words.count > MAX_FETCHED)
        return fail(error, E2BIG, "it takes up to %d paths: put more in /job/out", MAX_FETCHED);
    texts_free(field);
    for (size_t i = 0; i < words.count; i++) {
        const char *name = words.items[i];
        struct path path;
        TRY(path_format(&path, error, "%s%s", name[0] == '/' ? "" : JOB_FOLDER "/", name));
        TRY(texts_add(field, path.text));
    }
    return 0;
}

int read_env(void *field, json_t *value, struct error *error)
{
    if (!json_is_object(value) || json_object_size(value) > MAX_VARIABLES)
        return fail(error, EINVAL, "it must be an object of up to %d names and their values",
                    MAX_VARIABLES);
    const char *name;
    json_t *each;
    json_object_foreach (value, name, each) {
        if (!name[0] || strchr(name, '='))
            return fail(error, EINVAL, "'%s' cannot name a variable", escaped(name).text);
        CLEANUP(bytes_free) struct bytes assignment = {0};
        TRY(bytes_append_text(&assignment, name));
        TRY(bytes_append_text(&assignment, "="));
        int status = read_scalar(set_bytes, &assignment, each, error);
        if (status < 0)
            return fail_within(error, status, "%s", escaped(name).text);
        TRY(texts_assign(field, assignment.data));
    }
    return 0;
}

static int decode_base64(struct bytes *content, struct error *error)
{
    /* In place: the result is never ahead of the text that it comes from. */
    if (sodium_base642bin((unsigned char *)content->data, content->size, content->data,
                          content->size, " \r\n", &content->size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) < 0)
        return fail(error, EINVAL, "it is not base64");
    content->data[content->size] = '\0';
    return 0;
}

static int add_files(struct file_list *files, json_t *value, bool in_base64, struct error *error)
{
    if (!json_is_object(value) || json_object_size(value) > MAX_FILES_IN)
        return fail(error, EINVAL, "it must be an object of up to %d paths and their contents",
                    MAX_FILES_IN);
    const char *name;
    json_t *content;
    json_object_foreach (value, name, content) {
        struct path path;
        TRY(path_format(&path, error, "%s%s", name[0] == '/' ? "" : JOB_FOLDER "/", name));
        if (path.text[strlen(path.text) - 1] == '/')
            return fail(error, EINVAL, "'%s' does not name a file", escaped(name).text);
        struct listed_file *file = file_list_add(files, path.text);
        if (!file)
            return -ENOMEM;
        file->mode = 0755; /* JSON has no way to say that a file is a program */
        int status = read_bytes(&file->content, content, error);
        if (status == 0 && in_base64)
            status = decode_base64(&file->content, error);
        if (status < 0)
            return fail_within(error, status, "%s", escaped(name).text);
    }
    return 0;
}

int read_files(void *field, json_t *value, struct error *error)
{
    return add_files(field, value, false, error);
}

int read_base64(void *field, json_t *value, struct error *error)
{
    return read_bytes(field, value, error) ?: decode_base64(field, error);
}

int read_files_base64(void *field, json_t *value, struct error *error)
{
    return add_files(field, value, true, error);
}

static int set_tolerance(void *field, const char *text, struct error *error)
{
    char *end;
    double tolerance = *(double *)field = strtod(text, &end);
    bool is_sound = end != text && !*end && tolerance >= 0 && tolerance < MAX_EXACT_INTEGER;
    return is_sound ? 0 : fail(error, EINVAL, "the tolerance must be a number such as 1e-6");
}

static int set_kind(void *field, const char *text, struct error *error)
{
    static const char *const names[] = {
        [COMPARE_LINES] = "lines", [COMPARE_EXACT] = "exact", [COMPARE_TOKENS] = "tokens"};
    for (size_t kind = 0; kind < ARRAY_LENGTH(names); kind++) {
        *(enum comparison_kind *)field = (enum comparison_kind)kind;
        if (key_is(text, names[kind]))
            return 0;
    }
    return fail(error, EINVAL, COMPARISONS);
}

int read_comparison(void *field, json_t *value, struct error *error)
{
    struct comparison *comparison = field;
    if (json_is_string(value))
        return read_scalar(set_kind, &comparison->kind, value, error);
    const char *key;
    json_t *each;
    bool has_tolerance = false, has_kind = false;
    json_object_foreach (value, key, each) {
        has_tolerance |= key_is(key, "float");
        has_kind |= key_is(key, "by");
        TRY(key_is(key, "float") ? read_scalar(set_tolerance, &comparison->tolerance, each, error)
            : key_is(key, "by")  ? read_scalar(set_kind, &comparison->kind, each, error)
            : key_is(key, "ignore_case")
                ? read_scalar(set_flag, &comparison->ignores_case, each, error)
            : key_is(key, "exact_integers")
                ? read_scalar(set_flag, &comparison->has_exact_integers, each, error)
                : fail(error, EINVAL, COMPARISONS));
    }
    if (has_tolerance && has_kind && comparison->kind != COMPARE_TOKENS)
        return fail(error, EINVAL, "\"float\" compares by tokens: leave out \"by\"");
    if (has_tolerance)
        comparison->kind = COMPARE_FLOAT;
    return json_object_size(value) > 0 ? 0 : fail(error, EINVAL, COMPARISONS);
}
