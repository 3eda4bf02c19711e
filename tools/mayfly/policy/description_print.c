/* A held job in words. It walks the JSON, so that nothing which an approval covers is left out. */
#include <string.h>

#include "mayfly/common/base64.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/policy/description.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define INDENT 2

/* A line is folded after this many bytes, so that no terminal wraps part of it to the margin, where
 * it could pass for Mayfly's own words. */
#define FOLD_BYTES 100

static size_t piece_length(const char *data, size_t size)
{
    return size <= FOLD_BYTES ? size : text_whole_length(data, FOLD_BYTES);
}

static void print_line(const char *data, size_t size, size_t number, int indent, FILE *to)
{
    size_t at = 0;
    do {
        size_t length = piece_length(data + at, size - at);
        char safe[8 * FOLD_BYTES];
        text_escape(safe, sizeof safe, data + at, length);
        size_t tabs = 0;
        for (size_t i = 0; i < length; i++)
            tabs += data[at + i] == '\t';
        char mark = strlen(safe) == length + tabs ? '|' : '!';
        if (at == 0)
            fprintf(to, "%*s%4zu %c %s\n", indent, "", number, mark, safe);
        else
            fprintf(to, "%*s   + %c %s\n", indent, "", mark, safe);
        at += length;
    } while (at < size);
}

static void print_text(const char *data, size_t size, bool as_block, int indent, FILE *to)
{
    char safe[8 * FOLD_BYTES];
    text_escape(safe, sizeof safe, data, MIN(size, FOLD_BYTES));
    if (!as_block && size <= FOLD_BYTES && strlen(safe) == size) {
        fprintf(to, " %s\n", size ? safe : "\"\"");
        return;
    }
    fputc('\n', to);
    for (size_t at = 0, number = 1; at < size; number++) {
        const char *end = memchr(data + at, '\n', size - at) ?: data + size;
        print_line(data + at, (size_t)(end - data) - at, number, indent, to);
        at = (size_t)(end - data) + 1;
    }
}

static void print_base64(const json_t *text, int indent, FILE *to)
{
    CLEANUP(bytes_free) struct bytes data = {0};
    if (base64_append_decoded(&data, json_string_value(text), json_string_length(text)) == 0)
        print_text(data.data ?: "", data.size, true, indent, to);
    else
        fprintf(to, " (cannot be shown: see --json)\n");
}

static size_t length_without(const char *key, const char *suffix)
{
    size_t length = strlen(key), cut = strlen(suffix);
    return length > cut && strcmp(key + length - cut, suffix) == 0 ? length - cut : length;
}

static void print_scalar(const char *key, const json_t *value, FILE *to)
{
    json_int_t number = json_integer_value(value);
    if (!json_is_integer(value))
        fprintf(to, " %s\n", json_is_null(value) ? "none" : json_is_true(value) ? "yes" : "no");
    else if (key[length_without(key, "_bytes")])
        fprintf(to, " %s\n", format_size((uint64_t)number).text);
    else if (key[length_without(key, "_ms")])
        fprintf(to, " %s\n", format_duration(number * NS_PER_MS).text);
    else
        fprintf(to, " %" JSON_INTEGER_FORMAT "\n", number);
}

static void print_members(json_t *object, int indent, FILE *to);

/* The line so far names the value. */
static void print_value(const char *key, json_t *value, int indent, FILE *to)
{
    if (json_is_string(value)) {
        bool as_block = !strcmp(key, "code") || !strcmp(key, "test") || !strcmp(key, "content");
        print_text(json_string_value(value), json_string_length(value), as_block, indent, to);
    } else if (json_is_string(json_object_get(value, "base64"))) {
        print_base64(json_object_get(value, "base64"), indent, to);
    } else if (json_is_object(value)) {
        fputc('\n', to);
        print_members(value, indent, to);
    } else if (json_is_array(value)) {
        fputc('\n', to);
        for (size_t i = 0; i < json_array_size(value); i++) {
            fprintf(to, "%*s-", indent, "");
            print_value("", json_array_get(value, i), indent + INDENT, to);
        }
    } else {
        print_scalar(key, value, to);
    }
}

static void print_members(json_t *object, int indent, FILE *to)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        int length = (int)MIN(length_without(key, "_bytes"), length_without(key, "_ms"));
        fprintf(to, "%*s%.*s:", indent, "", length, escaped(key).text);
        print_value(key, value, indent + INDENT, to);
    }
}

void description_print(json_t *object, FILE *to)
{
    print_members(object, INDENT, to);
}

static struct escaped_text member(const json_t *object, const char *key)
{
    return escaped(json_string_at(object, key));
}

void description_print_request(json_t *request, FILE *to)
{
    fprintf(to, "%s  from %s, held at %s, expires at %s\n", member(request, "id").text,
            member(request, "submitter").text, member(request, "held_at").text,
            member(request, "expires_at").text);
    json_t *rules = json_object_get(request, "rules"), *job = json_object_get(request, "job");
    for (size_t i = 0; i < json_array_size(rules); i++)
        fprintf(to, "  rule \"%s\": %s\n", member(json_array_get(rules, i), "name").text,
                member(json_array_get(rules, i), "reason").text);
    if (json_object_get(request, "meta")) {
        AUTO_FREE char *meta = json_dumps(json_object_get(request, "meta"), JSON_ENCODE_ANY);
        fprintf(to, "  meta: %s\n", escaped(meta ?: "").text);
    }
    if (json_object_get(request, "label"))
        fprintf(to, "  label: %s\n", member(request, "label").text);
    description_print(job, to);
    if (json_object_get(job, "streamed_stdin"))
        fprintf(to, "  What the caller sends to stdin later cannot be shown or filtered.\n");
}
