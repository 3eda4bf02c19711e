#include "mayfly/fronts/mcp/content.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/job/result_json.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define MAX_PICTURES 8
#define MAX_PICTURE_BYTES (3 * MIB) /* in all: clients drop a server whose line is too long */
#define MAX_NAMES 20

static int add_bytes(json_t *content, const char *data, size_t size)
{
    json_t *block = json_pack("{ss so}", "type", "text", "text", json_text(data, size));
    return json_array_append_new(content, block) < 0 ? -ENOMEM : 0;
}

int mcp_content_add_text(json_t *content, const char *format, ...)
{
    char text[2 * sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return add_bytes(content, text, strlen(text));
}

static bool has_at(const struct bytes *file, size_t offset, const char *mark)
{
    size_t length = strlen(mark);
    return file->size >= offset + length && memcmp(file->data + offset, mark, length) == 0;
}

/* By content, since a model's provider rejects a picture that is not of its stated type. */
static const char *picture_type(const struct bytes *file)
{
    if (has_at(file, 0, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (has_at(file, 0, "\xff\xd8\xff"))
        return "image/jpeg";
    if (has_at(file, 0, "GIF87a") || has_at(file, 0, "GIF89a"))
        return "image/gif";
    return has_at(file, 0, "RIFF") && has_at(file, 8, "WEBP") ? "image/webp" : NULL;
}

static int add_picture(json_t *content, const struct bytes *file)
{
    json_t *block = json_pack("{ss ss so}", "type", "image", "mimeType", picture_type(file), "data",
                              json_base64(file->data, file->size));
    return json_array_append_new(content, block) < 0 ? -ENOMEM : 0;
}

/* The end matters as much as the start: that is where a traceback is. */
static int append_cut(struct bytes *text, const char *data, size_t size, size_t budget)
{
    if (size <= budget)
        return bytes_append(text, data, size);
    size_t head = text_whole_length(data, budget / 2);
    size_t tail = text_whole_length(data, size - budget / 2);
    char gap[64];
    snprintf(gap, sizeof gap, "\n[... %zu bytes left out ...]\n", tail - head);
    TRY(bytes_append(text, data, head) ?: bytes_append_text(text, gap));
    return bytes_append(text, data + tail, size - tail);
}

static int append_stream(struct bytes *text, const struct blob *captured, size_t budget)
{
    CLEANUP(bytes_free) struct bytes whole = {0};
    TRY(blob_copy(captured, sink_to_bytes(&whole)));
    return append_cut(text, whole.data ?: "", whole.size, budget);
}

static int add_stream(json_t *content, const char *heading, const struct blob *captured,
                      size_t budget)
{
    if (captured->size == 0)
        return 0;
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(bytes_append_text(&text, heading) ?: append_stream(&text, captured, budget));
    return add_bytes(content, text.data, text.size);
}

int mcp_content_add_json(json_t *content, const json_t *value)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    return json_append(&text, value) ?: add_bytes(content, text.data, text.size);
}

static int put_text(json_t *object, const char *key, const struct bytes *text)
{
    return json_object_set_new(object, key, json_text(text->data ?: "", text->size)) ? -ENOMEM : 0;
}

int mcp_cut_member(json_t *object, const char *key, size_t budget)
{
    const json_t *whole = json_object_get(object, key);
    CLEANUP(bytes_free) struct bytes text = {0};
    if (json_string_length(whole) <= budget)
        return 0;
    return append_cut(&text, json_string_value(whole), json_string_length(whole), budget)
               ?: put_text(object, key, &text);
}

int mcp_describe_result(json_t *object, const struct result *result, size_t budget)
{
    static const char *const keys[] = {"verdict", "exit_code", "signal",    "message",
                                       "wall_ms", "value",     "exception", "variables_survived"};
    struct result brief = *result;
    brief.output[0] = brief.output[1] = (struct blob){0};
    brief.files = (struct file_list){0};
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(result_write(&brief, &(struct result_label){.id = ""}, sink_to_bytes(&text)));
    json_auto_t *all = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        json_object_set(object, keys[i], json_object_get(all, keys[i]));
    json_t *exception = json_object_get(object, "exception");
    json_object_del(exception, "traceback"); /* which stderr has */
    TRY(mcp_cut_member(exception, "name", budget) ?: mcp_cut_member(exception, "message", budget));
    TRY(mcp_cut_member(object, "value", budget));
    for (int i = 0; i < 2; i++) {
        bytes_free(&text);
        TRY(append_stream(&text, &result->output[i], budget));
        TRY(put_text(object, i ? "stderr" : "stdout", &text));
    }
    json_t *paths = json_array();
    for (size_t i = 0; i < MIN(result->files.count, MAX_NAMES); i++)
        json_array_append_new(
            paths, json_sprintf("/job/out/%s", escaped(result->files.items[i].path).text));
    return json_object_set_new(object, "files", paths) < 0 || !all ? -ENOMEM : 0;
}

static int add_verdict(json_t *content, const struct result *result)
{
    const char *verdict = verdict_name(result->verdict);
    if (result->message.text[0]) {
        struct error safe;
        text_escape(safe.text, sizeof safe.text, result->message.text,
                    strlen(result->message.text));
        return mcp_content_add_text(content, "%s: %s", verdict, safe.text);
    }
    bool lost = result->kept && !result->variables_survived;
    return mcp_content_add_text(content, "%s: exit code %d%s", verdict, result->exit_code,
                                lost ? "; the variables were lost" : "");
}

static int add_files(json_t *content, const struct result *result)
{
    size_t pictures = 0, names = 0, room = MAX_PICTURE_BYTES;
    size_t unnamed = result->files_left_out.count;
    for (size_t i = 0; i < result->files.count; i++) {
        const struct listed_file *file = &result->files.items[i];
        CLEANUP(bytes_free) struct bytes data = {0};
        TRY(blob_copy(&file->captured, sink_to_bytes(&data)));
        bool is_picture = picture_type(&data);
        bool shown = is_picture && pictures < MAX_PICTURES && data.size <= room;
        if (!shown && names++ >= MAX_NAMES) {
            unnamed++;
            continue;
        }
        TRY(mcp_content_add_text(content, "/job/out/%s (%zu bytes%s)", escaped(file->path).text,
                                 data.size,
                                 is_picture && !shown ? "; too many or too large to show" : ""));
        if (shown) {
            TRY(add_picture(content, &data));
            pictures++;
            room -= data.size;
        }
    }
    return unnamed ? mcp_content_add_text(content, "and %zu more in /job/out", unnamed) : 0;
}

int mcp_content_add_result(json_t *content, const struct result *result, size_t budget)
{
    TRY(add_verdict(content, result));
    TRY(add_stream(content, "stdout:\n", &result->output[0], budget));
    TRY(add_stream(content, "stderr:\n", &result->output[1], budget));
    return add_files(content, result);
}

int mcp_content_add_file(json_t *content, const struct bytes *file, size_t offset, size_t budget)
{
    if (offset == 0 && picture_type(file) && file->size <= MAX_PICTURE_BYTES)
        return add_picture(content, file);
    if (offset >= file->size)
        return mcp_content_add_text(content, "[nothing here: the file has %zu bytes]", file->size);
    bool is_text = text_is_utf8(file->data, file->size) && !memchr(file->data, '\0', file->size);
    size_t end = MIN(file->size, offset + (is_text ? budget : budget / 4 * 3));
    if (is_text) {
        end = text_whole_length(file->data, end);
        TRY(add_bytes(content, file->data + offset, end - offset));
    } else {
        json_auto_t *encoded = json_base64(file->data + offset, end - offset);
        TRY(encoded ? add_bytes(content, json_string_value(encoded), json_string_length(encoded))
                    : -ENOMEM);
        TRY(mcp_content_add_text(content, "[that is base64, since the file is not text]"));
    }
    if (end == file->size)
        return 0;
    return mcp_content_add_text(content, "[the file has %zu bytes: go on with offset %zu]",
                                file->size, end);
}
