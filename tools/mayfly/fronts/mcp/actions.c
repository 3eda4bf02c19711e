/* What each tool does. */
#include <string.h>

#include "mayfly/fronts/mcp/content.h"
#include "mayfly/fronts/mcp/tools.h"
#include "mayfly/job/json_values.h"
#include "mayfly/plan/language.h"
#include "mayfly/run/one_file.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static const char *word_of(const struct mcp_use *use, const char *name)
{
    return json_string_value(json_object_get(use->arguments, name));
}

/* Reads the arguments that are also keys of a JSON job. */
static int read_settings(struct mcp_use *use, struct job *job)
{
    struct error *error = &use->result.message;
    for (const struct setting *each = job_settings; each->set; each++) {
        const json_t *value = each->key ? json_object_get(use->arguments, each->key) : NULL;
        int status = value ? read_scalar(each->set, (char *)job + each->offset, value, error) : 0;
        if (status < 0)
            return fail_within(error, status, "\"%s\"", each->key);
    }
    return 0;
}

static int begin_fresh(struct mcp_use *use, struct job *job)
{
    TRY(job_take_defaults(job, &use->session->defaults));
    return read_settings(use, job);
}

/* The sandbox has the other defaults already, and its files must not be copied over. */
static int begin_in_sandbox(struct mcp_use *use, struct job *job)
{
    struct error *error = &use->result.message;
    const struct job *defaults = &use->session->defaults;
    TRY(mcp_session_check(use->session, word_of(use, "sandbox"), error));
    TRY(job_take_defaults(job, defaults));
    file_list_free(&job->inputs);
    texts_free(&job->env);
    texts_free(&job->allow);
    secrets_free(&job->secrets);
    job->upstream = (struct upstream_proxy){0};
    free(TAKE(job->from));
    free(TAKE(job->image));
    free(TAKE(job->workdir));
    job->cold = false;
    job->limits = (struct limits){.timeout_ns = defaults->limits.timeout_ns,
                                  .cpu_time_ns = defaults->limits.cpu_time_ns,
                                  .output_bytes = defaults->limits.output_bytes};
    TRY(set_text(&job->sandbox, word_of(use, "sandbox"), error));
    return read_settings(use, job);
}

static int read_argument(struct mcp_use *use, const char *name, json_reader *read, void *field)
{
    json_t *value = json_object_get(use->arguments, name);
    int status = value ? read(field, value, &use->result.message) : 0;
    return status < 0 ? fail_within(&use->result.message, status, "\"%s\"", name) : 0;
}

static int choose_keeping(struct mcp_use *use, struct job *job)
{
    if (!job->sandbox && job->keep)
        return fail(&use->result.message, EINVAL,
                    "\"keep\" needs \"sandbox\": call create_sandbox");
    CLEANUP(language_free) struct language language = {0};
    TRY(language_choose(&language, job, "", &use->result.message));
    job->keep = job->sandbox && strcmp(language.name, "python") == 0 &&
                !json_is_false(json_object_get(use->arguments, "keep"));
    return 0;
}

int mcp_run_code(struct mcp_use *use)
{
    CLEANUP(job_free) struct job job = {0};
    TRY(word_of(use, "sandbox") ? begin_in_sandbox(use, &job) : begin_fresh(use, &job));
    if (!job.lang)
        TRY(set_text(&job.lang, "python", &use->result.message));
    TRY(read_argument(use, "code", read_bytes, &job.code));
    TRY(read_argument(use, "stdin", read_bytes, &job.input));
    TRY(read_argument(use, "args", read_words, &job.args));
    TRY(read_argument(use, "files", read_files, &job.inputs));
    TRY(choose_keeping(use, &job));
    use->result = (struct result){0};
    job_run(&job, &use->front, &use->result);
    return mcp_content_add_result(use->content, &use->result, use->session->text_bytes);
}

int mcp_create_sandbox(struct mcp_use *use)
{
    CLEANUP(job_free) struct job job = {0};
    TRY(begin_fresh(use, &job));
    struct sandbox_id id;
    TRY(mcp_session_create(use->session, &job, &use->front, &id, &use->result));
    return mcp_content_add_text(use->content, "%s", id.text);
}

int mcp_list_sandboxes(struct mcp_use *use)
{
    struct sandbox_id ids[MCP_MAX_SANDBOXES];
    size_t count = mcp_session_list(use->session, ids);
    for (size_t i = 0; i < count; i++) {
        CLEANUP(record_free) struct record record = {0};
        struct error unused;
        if (record_find(&record, use->front.places, NULL, ids[i].text, &unused) == 0)
            TRY(mcp_content_add_text(use->content, "%s (image %s, memory %s)", ids[i].text,
                                     record.setup.image,
                                     format_size(record.setup.limits.memory_bytes).text));
    }
    use->result.verdict = VERDICT_OK;
    return json_array_size(use->content) ? 0 : mcp_content_add_text(use->content, "none");
}

int mcp_remove_sandbox(struct mcp_use *use)
{
    struct result *result = &use->result;
    const char *id = word_of(use, "sandbox");
    TRY(mcp_session_check(use->session, id, &result->message));
    int status = lasting_remove(use->front.places, NULL, use->front.actor, id, use->front.cancel_fd,
                                &result->message);
    TRY(result_blame(result, VERDICT_ERROR, status));
    result->verdict = VERDICT_OK;
    return mcp_content_add_text(use->content, "removed %s", id);
}

int mcp_read_file(struct mcp_use *use)
{
    json_int_t offset = json_integer_value(json_object_get(use->arguments, "offset"));
    if (offset < 0)
        return fail(&use->result.message, ERANGE, "\"offset\" must not be negative");
    CLEANUP(job_free) struct job job = {0};
    CLEANUP(bytes_free) struct bytes file = {0};
    TRY(begin_in_sandbox(use, &job));
    const struct limits limits = limits_with_defaults(&job.limits, true);
    TRY(one_file_read(&job, word_of(use, "path"), sink_to_bytes(&file),
                      limits_bytes_out(&limits, true), &use->front, &use->result));
    return mcp_content_add_file(use->content, &file, (size_t)offset, use->session->text_bytes);
}

int mcp_write_file(struct mcp_use *use)
{
    CLEANUP(job_free) struct job job = {0};
    TRY(begin_in_sandbox(use, &job));
    json_auto_t *files =
        json_pack("{sO}", word_of(use, "path"), json_object_get(use->arguments, "content"));
    bool in_base64 = json_is_true(json_object_get(use->arguments, "base64"));
    TRY((in_base64 ? read_files_base64 : read_files)(&job.inputs, files, &use->result.message));
    struct file_mode mode = {0};
    if (word_of(use, "mode"))
        TRY(set_file_mode(&mode, word_of(use, "mode"), &use->result.message));
    const struct listed_file *file = &job.inputs.items[0];
    TRY(one_file_write(&job, file->path, &file->content, mode, &use->front, &use->result));
    return mcp_content_add_text(use->content, "wrote %zu bytes", file->content.size);
}
