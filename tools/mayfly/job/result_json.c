#include "mayfly/job/result_json.h"

#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/json_writer.h"
#include "mayfly/common/text.h"
#include "mayfly/job/cell.h"

double result_milliseconds(int64_t ns)
{
    int64_t microseconds = ns / 1000;
    return (double)microseconds / 1000;
}

json_t *result_words(const struct error *words)
{
    if (!words->text[0])
        return json_null();
    struct error safe;
    text_escape(safe.text, sizeof safe.text, words->text, strlen(words->text));
    return json_string(safe.text);
}

/* A path that came twice keeps its first place, and its last content. */
static void write_files(struct json_writer *writer, const struct file_list *files)
{
    json_auto_t *indexes = json_object();
    for (size_t i = 0; i < files->count; i++)
        if (json_object_set_new(indexes, files->items[i].path, json_integer((json_int_t)i)) < 0)
            json_write(writer, NULL, NULL);
    json_write_open(writer, "files_base64", '{');
    const char *path;
    json_t *index;
    json_object_foreach (indexes, path, index)
        json_write_base64(writer, path, &files->items[json_integer_value(index)].captured);
    json_write_close(writer, '}');
}

static void write_fields(struct json_writer *writer, const struct result *result, const char *id);

static void write_inner(struct json_writer *writer, const char *key, const struct result *result,
                        const char *id)
{
    json_write_open(writer, key, '{');
    write_fields(writer, result, id);
    json_write_close(writer, '}');
}

static void write_cases(struct json_writer *writer, const struct result *result)
{
    json_int_t passed = 0;
    json_write_open(writer, "cases", '[');
    for (size_t i = 0; i < result->case_count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i + 1);
        write_inner(writer, NULL, &result->cases[i], result->cases[i].name ?: number);
        passed += result->cases[i].verdict == VERDICT_OK;
    }
    json_write_close(writer, ']');
    json_write(writer, "passed", json_integer(passed));
}

static void write_traffic(struct json_writer *writer, const struct traffic *traffic)
{
    const struct traffic_counts *counts = &traffic->counts;
    json_write(writer, "network",
               json_pack("{s:I, s:I, s:I, s:I}", "connections", (json_int_t)counts->connections,
                         "refused", (json_int_t)counts->refused, "bytes_sent",
                         (json_int_t)counts->bytes_sent, "bytes_received",
                         (json_int_t)counts->bytes_received));
    if (traffic->unreachable)
        json_write(writer, "last_unreachable", json_string(traffic->last_unreachable));
    if (traffic->refusal_count == 0)
        return;
    json_write_open(writer, "refused_connections", '[');
    for (size_t i = 0; i < traffic->refusal_count; i++) {
        const struct refusal *refusal = &traffic->refusals[i];
        json_write(writer, NULL,
                   json_pack("{s:s, s:s, s:I}", "destination", refusal->destination, "reason",
                             refusal->reason, "count", (json_int_t)refusal->count));
    }
    json_write_close(writer, ']');
}

static void write_where_they_apply(struct json_writer *writer, const struct result *result,
                                   const bool is_utf8[2])
{
    if (result->has_cases)
        write_cases(writer, result);
    if (result->return_value)
        json_write_verbatim(writer, "return_value", result->return_value,
                            strlen(result->return_value));
    if (!is_utf8[0])
        json_write_base64(writer, "stdout_base64", &result->output[0]);
    if (!is_utf8[1])
        json_write_base64(writer, "stderr_base64", &result->output[1]);
    if (result->files.count > 0)
        write_files(writer, &result->files);
    if (result->files_left_out.count > 0)
        json_write(writer, "files_left_out", json_texts(&result->files_left_out));
    if (result->flags.count > 0)
        json_write(writer, "flags", json_texts(&result->flags));
    if (result->fallback_reason.text[0])
        json_write(writer, "fallback_reason", result_words(&result->fallback_reason));
    if (result->kept)
        json_write(writer, "variables_survived", json_boolean(result->variables_survived));
    if (result->cell.size > 0)
        cell_write_json(writer, &result->cell);
    if (result->pid)
        json_write(writer, "pid", json_integer(result->pid));
    if (result->traffic)
        write_traffic(writer, result->traffic);
    if (result->compile)
        write_inner(writer, "compile", result->compile, "compile");
    if (result->unaudited)
        json_write(writer, "unaudited", json_true());
    if (result->emulated)
        json_write(writer, "emulated", json_true());
}

static void write_fields(struct json_writer *writer, const struct result *result, const char *id)
{
    bool is_utf8[2];
    json_write(writer, "id", json_text(id, strlen(id)));
    json_write(writer, "verdict", json_string(verdict_name(result->verdict)));
    json_write(writer, "exit_code", result->exited ? json_integer(result->exit_code) : json_null());
    json_write(writer, "signal", result->signal ? json_integer(result->signal) : json_null());
    is_utf8[0] = json_write_text(writer, "stdout", &result->output[0]);
    is_utf8[1] = json_write_text(writer, "stderr", &result->output[1]);
    json_write(writer, "truncated", json_boolean(result->truncated));
    json_write(writer, "wall_ms", json_real(result_milliseconds(result->wall_ns)));
    json_write(writer, "cpu_ms", json_real(result_milliseconds(result->cpu_ns)));
    json_write(writer, "peak_memory_bytes", json_integer((json_int_t)result->peak_memory_bytes));
    json_write(writer, "peak_rss_bytes",
               result->peak_rss_bytes ? json_integer((json_int_t)result->peak_rss_bytes)
                                      : json_null());
    json_write(writer, "isolation",
               result->isolation ? json_string(result->isolation) : json_null());
    json_write(writer, "start", result->start ? json_string(result->start) : json_null());
    json_write(writer, "message", result_words(&result->message));
    write_where_they_apply(writer, result, is_utf8);
}

void result_write_input_hash(struct json_writer *writer, const struct result_label *label)
{
    if (label->input_hash)
        json_write(writer, "input_hash", json_sprintf("%016jx", (uintmax_t)label->input_hash));
}

int result_write(const struct result *result, const struct result_label *label, struct sink sink)
{
    struct json_writer writer;
    json_writer_start(&writer, sink);
    json_write_open(&writer, NULL, '{');
    if (label->job_id)
        json_write(&writer, "job_id", json_string(label->job_id));
    /* It comes first, so that a resume need not parse the rest. */
    if (label->line)
        json_write(&writer, "line", json_integer((json_int_t)label->line));
    result_write_input_hash(&writer, label);
    write_fields(&writer, result, label->id);
    json_write_blob(&writer, "meta", label->meta);
    json_write_close(&writer, '}');
    if (label->ends_line)
        json_write_newline(&writer);
    return json_writer_finish(&writer);
}

const char *result_errno_name(const struct result *result)
{
    return result->os_error ? strerrorname_np(result->os_error) : NULL;
}
