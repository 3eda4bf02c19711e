/* All that a batch settles before its first job. */
#include <string.h>

#include "mayfly/fronts/batch/batch.h"
#include "mayfly/fronts/batch/id_set.h"
#include "vmm/base/cleanup.h"

static bool is_prefix(const struct fingerprint *earlier, const struct pass *pass)
{
    struct fingerprint now = pass_fingerprint(pass);
    return now.last_line == earlier->last_line && strcmp(now.digest, earlier->digest) == 0;
}

/* Reads a file through, and checks it against `earlier` if that is not NULL. */
static int survey(struct batch *batch, const struct fingerprint *earlier, struct error *error)
{
    CLEANUP(pass_end) struct pass pass;
    pass_begin(&pass, &batch->input, -1);
    bool begins_alike = false;
    uint64_t sum = finished_sum_refusals(&batch->finished); /* had nothing been mended */
    for (int more = 1; more;) {
        if (earlier && pass.jobs == earlier->jobs)
            begins_alike = is_prefix(earlier, &pass);
        TRY(more = pass_next(&pass, error));
        sum ^= more ? finished_note_job(&batch->finished, pass.last_line, pass.job_hash) : 0;
    }
    batch->expected = pass_fingerprint(&pass);
    if (earlier && !begins_alike && (!earlier->sum || sum != earlier->sum))
        return fail(error, ESTALE,
                    "the input has changed: %s does not hold the jobs that %s was begun with. "
                    "Only a line whose result is invalid may change, and new ones go at the end. "
                    "Put the others back, name another output, or start again with --overwrite",
                    batch->input.name, batch->output.name);
    return 0;
}

static int resume(struct batch *batch, struct error *error)
{
    struct fingerprint earlier;
    TRY(record_read(&batch->output, &earlier, error));
    TRY(input_make_file(&batch->input, batch->places, error));
    TRY(finished_read(&batch->finished, &batch->output, earlier.last_line, batch->options->rerun,
                      error));
    TRY(survey(batch, &earlier, error));
    /* A refusal that outlasts its record is still known for a stale one, but not the other way
     * round. */
    TRY(record_open(&batch->record, &batch->output, &batch->expected, error));
    return resume_output(&batch->finished, &batch->output, error);
}

static int begin_anew(struct batch *batch, struct error *error)
{
    struct output *output = &batch->output;
    if (output->size > 0 && !batch->options->overwrite)
        return fail(error, EEXIST, "%s exists: finish it with --resume, or pass --overwrite",
                    output->name);
    if (batch->input.is_file) {
        TRY(survey(batch, NULL, error));
    } else {
        CLEANUP(pass_end) struct pass unread;
        pass_begin(&unread, &batch->input, -1);
        batch->expected = pass_fingerprint(&unread);
    }
    /* The old results go before the record changes, so that they never pass for new ones. */
    if (output->size > 0)
        TRY(output_truncate(output, 0, error) ?: output_sync(output, error));
    return 0;
}

int batch_prepare(struct batch *batch, struct error *error)
{
    const struct batch_options *options = batch->options;
    struct output *output = &batch->output;
    if (sodium_init() < 0)
        return fail(error, EIO, "cannot start libsodium");
    TRY(output_open(output, options->output_path, batch->input.fd, error));
    if (options->resume && !output->is_file)
        return fail(error, EINVAL, "--resume needs a file of results: name it with -o");
    if (options->resume && output->size > 0)
        return resume(batch, error);
    TRY(begin_anew(batch, error));
    return output->is_file ? record_open(&batch->record, output, &batch->expected, error) : 0;
}

void batch_close(struct batch *batch)
{
    scheduler_close(&batch->scheduler);
    ready_pool_close(&batch->ready);
    finished_free(&batch->finished);
    record_close(&batch->record);
    output_close(&batch->output);
    input_close(&batch->input);
}

/* A job that is merely invalid will get a result that says so. */
static int build_image(struct id_set *seen, const struct job *job, const struct places *places,
                       struct error *error)
{
    char key[256];
    snprintf(key, sizeof key, "%d/%s/%s", job->image_is_default, job->code.data ? job->lang : "",
             job->image ?: "");
    if (id_set_add(seen, key, 1) > 0)
        return 0;
    CLEANUP(plan_free) struct plan plan = {0};
    int status = plan_make(&plan, job, places, true, error);
    return status < 0 && plan_verdict(status) != VERDICT_INVALID ? status : 0;
}

static int build_for_text(const struct batch *batch, struct id_set *seen, const char *text,
                          size_t size, struct error *error)
{
    CLEANUP(job_free) struct job job = {0};
    CLEANUP(job_label_free) struct job_label label = {0};
    if (job_from_json(&job, &label, text, size, &batch->options->defaults, error) < 0)
        return 0;
    const struct job *programs[] = {&job, job.checker.job, job.interactor.job};
    for (size_t i = 0; i < ARRAY_LENGTH(programs); i++)
        TRY(programs[i] ? build_image(seen, programs[i], batch->places, error) : 0);
    return 0;
}

int batch_build_images(const struct batch *batch, struct error *error)
{
    CLEANUP(id_set_free) struct id_set seen = {0};
    if (!batch->input.is_file) {
        const char *text =
            batch->options->defaults.lang ? "{\"code\": \"\"}" : "{\"command\": [\"true\"]}";
        return build_for_text(batch, &seen, text, strlen(text), error);
    }
    CLEANUP(pass_end) struct pass pass;
    pass_begin(&pass, &batch->input, -1);
    const struct bytes *text = &pass.splitter.text;
    int more;
    while ((more = pass_next(&pass, error)) > 0)
        TRY(build_for_text(batch, &seen, text->data, text->size, error));
    lseek(batch->input.fd, batch->input.start, SEEK_SET); /* it may be stdin */
    return more;
}
