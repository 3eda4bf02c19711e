/* The replies of fusion.h. */
#include <signal.h>
#include <string.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/json.h"
#include "mayfly/common/json_writer.h"
#include "mayfly/fronts/service/fusion.h"
#include "mayfly/job/result_json.h"
#include "vmm/base/cleanup.h"

/* As Python's subprocess gives it: the exit code, or minus the signal. */
static json_int_t return_code(const struct result *result)
{
    if (result->verdict == VERDICT_OK || result->verdict == VERDICT_FAILED)
        return result->exited ? result->exit_code : 0;
    return -(result->signal ?: SIGKILL);
}

static void write_command(struct json_writer *writer, const char *key, const struct result *result)
{
    if (!result) {
        json_write(writer, key, json_null());
        return;
    }
    bool late = result->verdict == VERDICT_TIMEOUT || result->verdict == VERDICT_CPU_LIMIT;
    json_write_open(writer, key, '{');
    json_write(writer, "status", json_string(late ? "TimeLimitExceeded" : "Finished"));
    json_write(writer, "execution_time", json_real(result_milliseconds(result->wall_ns) / 1000));
    json_write(writer, "return_code", late ? json_null() : json_integer(return_code(result)));
    json_write_text(writer, "stdout", &result->output[0]);
    json_write_text(writer, "stderr", &result->output[1]);
    json_write_close(writer, '}');
}

static const struct blob *find_file(const struct file_list *files, const char *name)
{
    struct path path;
    struct error unused;
    if (path_format(&path, &unused, "%s%s", name[0] == '/' ? "" : JOB_FOLDER "/", name) < 0)
        return NULL;
    for (size_t i = files->count; i-- > 0;)
        if (strcmp(files->items[i].path, path.text) == 0)
            return &files->items[i].captured;
    return NULL;
}

static void write_files(struct json_writer *writer, const struct file_list *files,
                        const struct blob *meta)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    if (blob_copy(meta, sink_to_bytes(&text)) < 0)
        json_write(writer, NULL, NULL);
    json_auto_t *names = json_loadb(text.data, text.size, 0, NULL), *written = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i)) ?: "";
        const struct blob *content = find_file(files, name);
        if (content && !json_object_get(written, name))
            json_write_base64(writer, name, content);
        json_object_set_new(written, name, json_true());
    }
}

static bool was_refused(enum verdict verdict)
{
    return verdict == VERDICT_ERROR || verdict == VERDICT_INVALID || verdict == VERDICT_DENIED ||
           verdict == VERDICT_CANCELLED;
}

/* Its own messages are empty, but it has no such endings to explain. */
static bool needs_message(enum verdict verdict)
{
    return was_refused(verdict) || verdict == VERDICT_OUT_OF_MEMORY ||
           verdict == VERDICT_OUTPUT_LIMIT || verdict == VERDICT_CRASHED;
}

static json_t *make_message(const struct result *result)
{
    const struct texts *left_out = &result->files_left_out;
    if (needs_message(result->verdict) && result->message.text[0])
        return result_words(&result->message);
    CLEANUP(bytes_free) struct bytes text = {0};
    for (size_t i = 0; i < left_out->count; i++)
        if (bytes_append_text(&text, i > 0 ? ", "
                                           : "not fetched, as missing, no regular file, or past "
                                             "the limit on size: ") < 0 ||
            bytes_append_text(&text, left_out->items[i]) < 0)
            return NULL;
    return json_any_string(text.data ?: "");
}

int fusion_write_reply(const struct result *result, const struct blob *meta, struct sink sink)
{
    enum verdict verdict = result->verdict;
    bool ran = !was_refused(verdict);
    struct json_writer writer;
    json_writer_start(&writer, sink);
    json_write_open(&writer, NULL, '{');
    json_write(&writer, "status",
               json_string(verdict == VERDICT_OK ? "Success"
                           : ran                 ? "Failed"
                                                 : "SandboxError"));
    json_write(&writer, "message", make_message(result));
    write_command(&writer, "compile_result", ran ? result->compile : NULL);
    write_command(&writer, "run_result", ran && verdict != VERDICT_COMPILE_ERROR ? result : NULL);
    json_write(&writer, "executor_pod_name", json_null());
    json_write_open(&writer, "files", '{');
    if (ran && result->files.count > 0)
        write_files(&writer, &result->files, meta);
    json_write_close(&writer, '}');
    json_write_close(&writer, '}');
    return json_writer_finish(&writer);
}

json_t *fusion_make_refusal(const struct error *why)
{
    return json_pack("{ss so sn sn sn s{}}", "status", "SandboxError", "message",
                     json_text(why->text, strlen(why->text)), "compile_result", "run_result",
                     "executor_pod_name", "files");
}
