#include "mayfly/fronts/mcp/use.h"

#include "mayfly/fronts/mcp/content.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

const char *mcp_word(const struct mcp_use *use, const char *name)
{
    return json_string_value(json_object_get(use->arguments, name));
}

int mcp_read(struct mcp_use *use, const char *name, json_reader *read, void *field)
{
    json_t *value = json_object_get(use->arguments, name);
    int status = value ? read(field, value, &use->result.message) : 0;
    return status < 0 ? fail_within(&use->result.message, status, "\"%s\"", name) : 0;
}

int mcp_read_scalar(struct mcp_use *use, const char *name, setter *set, void *field)
{
    const json_t *value = json_object_get(use->arguments, name);
    int status = value ? read_scalar(set, field, value, &use->result.message) : 0;
    return status < 0 ? fail_within(&use->result.message, status, "\"%s\"", name) : 0;
}

int mcp_read_wait(struct mcp_use *use, int64_t *wait_ns)
{
    const json_t *seconds = json_object_get(use->arguments, "wait");
    if (json_number_value(seconds) < 0)
        return fail(&use->result.message, ERANGE, "\"wait\" must not be negative");
    if (seconds)
        *wait_ns = (int64_t)MIN(json_number_value(seconds) * NS_PER_SECOND,
                                (double)use->session->max.timeout_ns);
    return 0;
}

/* Reads the arguments that are also keys of a JSON job. */
static int read_settings(struct mcp_use *use, const struct setting *settings)
{
    for (const struct setting *each = settings; each->set; each++)
        if (each->key)
            TRY(mcp_read_scalar(use, each->key, each->set, (char *)&use->job + each->offset));
    return 0;
}

int mcp_begin_fresh(struct mcp_use *use)
{
    return job_take_defaults(&use->job, &use->session->defaults)
               ?: read_settings(use, job_settings);
}

/* The sandbox has the other defaults already, and its files must not be copied over. */
int mcp_begin_in_sandbox(struct mcp_use *use)
{
    struct job *job = &use->job;
    struct error *error = &use->result.message;
    const struct job *defaults = &use->session->defaults;
    TRY(mcp_session_check(use->session, mcp_word(use, "sandbox"), error));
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
    TRY(set_text(&job->sandbox, mcp_word(use, "sandbox"), error));
    return read_settings(use, job_settings) ?: read_settings(use, exec_settings);
}

int mcp_answer(struct mcp_use *use, json_t *fields)
{
    if (json_object_update_new(use->structured, fields) < 0)
        return -ENOMEM;
    use->result.verdict = VERDICT_OK;
    return mcp_content_add_json(use->content, use->structured);
}

int mcp_answer_list(struct mcp_use *use, const char *name, const json_t *items)
{
    json_auto_t *shown = json_array();
    size_t count = 0;
    for (size_t bytes = 0; count < json_array_size(items); count++) {
        bytes += json_dumpb(json_array_get(items, count), NULL, 0, JSON_COMPACT);
        if (count > 0 && bytes > use->session->text_bytes)
            break;
        if (json_array_append(shown, json_array_get(items, count)) < 0)
            return -ENOMEM;
    }
    return mcp_answer(use, json_pack("{sO sI}", name, shown, "left_out",
                                     (json_int_t)(json_array_size(items) - count)));
}
