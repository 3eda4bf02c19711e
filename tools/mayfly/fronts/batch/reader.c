/* Reads a batch's jobs: answers the bad ones, passes over the finished, and queues the rest. */
#include <string.h>

#include "mayfly/command/command.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/batch/batch.h"
#include "mayfly/fronts/batch/id_set.h"
#include "mayfly/run/admission.h"
#include "vmm/base/cleanup.h"

#define MAX_REPEATS_NAMED 10

static int parse(const struct batch *batch, const struct splitter *splitter, struct job *job,
                 struct job_label *label, struct error *error)
{
    if (splitter->flaw) {
        job_label_take_id(label, &splitter->id);
        return fail(error, EINVAL, "%s", splitter->flaw);
    }
    return job_from_json(job, label, splitter->text.data, splitter->text.size,
                         &batch->options->defaults, error);
}

/* What such a job did to the world outside, it may now do again. */
static void warn_of_repeat(struct batch *batch, const struct splitter *splitter)
{
    bool had_result = finished_had(&batch->finished, splitter->line);
    if (had_result && ++batch->repeats <= MAX_REPEATS_NAMED)
        say("%s %ju has had the network, and runs again", splitter->is_item ? "item" : "line",
            (uintmax_t)splitter->line);
    if (!had_result && splitter->line <= batch->finished.last_line && !batch->may_repeat) {
        batch->may_repeat = true;
        say("jobs with a network have no result: any that had started before runs again");
    }
}

static int take_job(struct batch *batch, const struct pass *pass, struct id_set *ids,
                    struct error *error)
{
    const struct splitter *splitter = &pass->splitter;
    CLEANUP(job_free) struct job job = {0};
    CLEANUP(job_label_free) struct job_label label = {0};
    struct error flaw = {""};
    int status = parse(batch, splitter, &job, &label, &flaw);
    int64_t first_use = label.id ? id_set_add(ids, label.id, splitter->line) : 0;
    if (first_use < 0 || status == -ENOMEM)
        return fail(error, ENOMEM, "out of memory at line %ju", (uintmax_t)splitter->line);
    if (finished_has(&batch->finished, splitter->line))
        return 0;
    if (status == 0 && first_use > 0)
        status =
            fail(&flaw, EEXIST, "duplicate id \"%s\", first used by %s %jd: give each its own",
                 escaped(label.id).text, splitter->is_item ? "item" : "line", (intmax_t)first_use);

    struct queued_job queued = {
        .line = splitter->line,
        .memory_bytes =
            admission_foresee_memory(OPERATION_RUN, &job, batch->places, &batch->options->policy),
        .max_running = policy_quotas(&batch->options->policy, job.tenant).running,
        .text_size = splitter->text.size,
        .is_item = splitter->is_item,
        .input_hash = pass->job_hash,
    };
    if (status == 0 && job_has_network(&job))
        warn_of_repeat(batch, splitter);
    if (status == 0)
        return scheduler_add(&batch->scheduler, job_tenant(&job), &queued, splitter->text.data);
    struct result result = {.verdict = VERDICT_INVALID, .message = flaw};
    batch_deliver(batch, &queued, &label, &result);
    return 0;
}

/* The record of a stream must cover each job before that job can have a result. */
static int note_progress(struct batch *batch, const struct pass *pass, struct error *error)
{
    if (batch->input.is_file)
        return 0;
    batch->tally.total = pass->jobs;
    batch->tally.total_is_final = pass->has_ended;
    if (!batch->output.is_file)
        return 0;
    /* It is never marked complete: a pipe also ends when its writer is interrupted. */
    struct fingerprint so_far = pass_fingerprint(pass);
    so_far.is_complete = false;
    return record_update(&batch->record, &so_far, error);
}

static int read_all(struct batch *batch, struct error *error)
{
    CLEANUP(id_set_free) struct id_set ids = {0};
    CLEANUP(pass_end) struct pass pass;
    pass_begin(&pass, &batch->input, batch->scheduler.cancel_fd);
    const struct fingerprint *expected = batch->input.is_file ? &batch->expected : NULL;
    for (;;) {
        int more = pass_next(&pass, error);
        TRY(more);
        TRY(note_progress(batch, &pass, error));
        if (!more || (expected && pass.last_line > expected->last_line))
            break;
        TRY(take_job(batch, &pass, &ids, error));
    }
    if (batch->repeats > MAX_REPEATS_NAMED)
        say("%ju jobs that have had the network run again", (uintmax_t)batch->repeats);
    if (expected && strcmp(pass_fingerprint(&pass).digest, expected->digest) != 0)
        return fail(error, ESTALE, "%s changed while it was being read: start again",
                    batch->input.name);
    return 0;
}

void *batch_read(void *argument)
{
    struct batch *batch = argument;
    struct error error = {"cannot read the jobs"};
    int status = read_all(batch, &error);
    /* The jobs that came whole before a stream broke still run. */
    if (status < 0 && status != -ECANCELED)
        batch->input_failure = error;
    if (status == -ESTALE)
        scheduler_stop(&batch->scheduler, error.text);
    scheduler_end_input(&batch->scheduler);
    return NULL;
}
