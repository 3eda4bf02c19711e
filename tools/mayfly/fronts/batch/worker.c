/* Runs one job of a batch, again if the fault was the host's, and writes its result. */
#include <poll.h>
#include <string.h>

#include "mayfly/command/command.h"
#include "mayfly/fronts/batch/batch.h"
#include "mayfly/fronts/batch/runner.h"
#include "mayfly/job/result_json.h"
#include "mayfly/run/run.h"
#include "vmm/base/cleanup.h"

struct delivery {
    const struct queued_job *job;
    const struct job_label *label;
    const struct result *result;
    const struct bytes *answer;
};

static int write_line(void *context, struct sink sink)
{
    const struct delivery *delivery = context;
    char number[24];
    snprintf(number, sizeof number, "%ju", (uintmax_t)delivery->job->line);
    bool is_invalid = delivery->result->verdict == VERDICT_INVALID;
    const struct result_label label = {.line = delivery->job->line,
                                       .input_hash = is_invalid ? delivery->job->input_hash : 0,
                                       .id = delivery->label->id ?: number,
                                       .meta = &delivery->label->meta,
                                       .ends_line = true};
    if (delivery->answer->size > 0)
        return runner_relabel(delivery->answer, &label, &delivery->result->message, sink);
    return result_write(delivery->result, &label, sink);
}

/* `answer` is a runner's, or empty. */
static void deliver(struct batch *batch, const struct queued_job *job,
                    const struct job_label *label, struct result *result,
                    const struct bytes *answer)
{
    result->emulated = batch->emulated;
    bool is_placed = result->verdict == VERDICT_INVALID || result->verdict == VERDICT_ERROR;
    if (is_placed && !batch->options->bare_messages)
        fail_within(&result->message, 0, "%s %ju", job->is_item ? "item" : "line",
                    (uintmax_t)job->line);
    struct delivery delivery = {job, label, result, answer};
    struct error error;

    pthread_mutex_lock(&batch->output_lock);
    if (batch->output_failure == 0) {
        batch->output_failure =
            output_write(&batch->output, write_line, &delivery, batch->scheduler.cancel_fd, &error);
        if (batch->output_failure < 0)
            scheduler_stop(&batch->scheduler, error.text);
        else
            tally_add(&batch->tally, result);
    }
    pthread_mutex_unlock(&batch->output_lock);
}

void batch_deliver(struct batch *batch, const struct queued_job *job, const struct job_label *label,
                   struct result *result)
{
    deliver(batch, job, label, result, &(struct bytes){0});
}

static struct job_front make_front(const struct batch *batch)
{
    return (struct job_front){
        .places = batch->places,
        .policy = &batch->options->policy,
        .streams = {.input_fd = -1, .output_fds = {-1, -1}, .room = &batch->room},
        .out_fd = -1,
        .keep_out = true,
        .cancel_fd = batch->scheduler.cancel_fd,
    };
}

static void run_or_hold(struct batch *batch, struct batch_task *task, const struct job *job,
                        struct job_front *front, struct result *result)
{
    front->job_id = task->held_id[0] ? task->held_id : NULL;
    batch->jobs_under_way++;
    job_run(job, front, result);
    host_watch_note(&batch->host, result);
    batch->jobs_under_way--;
    if ((task->is_held = front->hold->pending))
        memcpy(task->held_id, result->job_id, sizeof task->held_id);
}

static bool is_stopped(const struct job_front *front)
{
    return poll(&(struct pollfd){.fd = front->cancel_fd, .events = POLLIN}, 1, 0) > 0;
}

static bool deserves_retry(struct batch *batch, const struct job *job,
                           const struct job_front *front, struct failures *failures,
                           struct result *result)
{
    /* A runner's jobs run elsewhere, so this host need not be able to run any. */
    bool is_remote = batch->options->runner;
    bool never_started = !is_remote && result_never_started(result);
    /* A job that has had its network may have acted on the world. A runner does not say. */
    bool had_network = is_remote ? job_has_network(job) : result->traffic != NULL;
    if (!never_started && (result->verdict != VERDICT_ERROR || had_network))
        return false;
    failures_add(failures, job, result);
    int waited = is_remote ? 0 : batch_await_host(batch, failures, front);
    if (waited < 0)
        result_fail(result, VERDICT_CANCELLED, "the batch was stopped");
    return waited >= 0 &&
           failures_allow_retry(failures, waited && never_started, front->cancel_fd) &&
           !is_stopped(front);
}

static void share_slot(void *task)
{
    batch_task_yield(task);
}

static void run_with_retries(struct batch *batch, struct batch_task *task, const struct job *job,
                             const struct job_label *label, struct result *result,
                             struct bytes *answer)
{
    struct hold hold = {.owner = &batch->held_jobs};
    struct job_front front = make_front(batch);
    front.hold = &hold;
    front.on_held = say_held;
    front.label = label->id;
    front.meta = &label->meta;
    front.ready = batch->ready;
    front.jobs_waiting = task->jobs_waiting;
    front.between_cases = share_slot;
    front.context = task;
    for (struct failures failures = {0};;) {
        if (batch->options->runner)
            runner_ask(batch->options->runner, task, job, answer, result);
        else
            run_or_hold(batch, task, job, &front, result);
        if (!deserves_retry(batch, job, &front, &failures, result))
            return;
        result_free(result);
    }
}

void batch_work(struct batch_task *task, void *context)
{
    struct batch *batch = context;
    CLEANUP(job_free) struct job job = {0};
    CLEANUP(job_label_free) struct job_label label = {0};
    CLEANUP(result_free) struct result result = {0};
    CLEANUP(bytes_free) struct bytes answer = {0};
    int status = job_from_json(&job, &label, task->text, task->job.text_size,
                               &batch->options->defaults, &result.message);
    if (result_blame(&result, VERDICT_ERROR, status) == 0 && batch->emulated)
        status = result_blame(&result, VERDICT_INVALID, job_check_emulable(&job, &result.message));
    if (status == 0)
        run_with_retries(batch, task, &job, &label, &result, &answer);
    if (task->is_held)
        return;

    bool is_cut_short = result.verdict == VERDICT_CANCELLED || result.verdict == VERDICT_ERROR;
    if (is_cut_short && batch->host_is_broken)
        return;
    /* Leaving it out saves a resume from copying the whole file to remove it. */
    if (result.verdict == VERDICT_CANCELLED && batch->output.is_file)
        return;
    deliver(batch, &task->job, &label, &result, &answer);
}
