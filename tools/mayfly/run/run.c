#include "mayfly/run/run.h"

#include "mayfly/isolation/reaper.h"
#include "mayfly/plan/job_records.h"
#include "mayfly/plan/plan.h"
#include "mayfly/run/admission.h"
#include "mayfly/run/cases.h"
#include "mayfly/run/compile.h"
#include "mayfly/run/fallback.h"
#include "mayfly/run/fetch.h"
#include "mayfly/run/keep.h"
#include "mayfly/run/pause.h"
#include "mayfly/run/processes.h"
#include "mayfly/run/test.h"
#include "mayfly/sandbox/lasting_network.h"
#include "mayfly/sandbox/origin.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define FEEDING_NS (30 * NS_PER_SECOND)

static void ask_for_out(struct task *task, const struct job_front *front)
{
    if (front->out_fd < 0 && !front->keep_out)
        return;
    task->flags |= START_SEND_OUT | (task->keep && front->keep_out ? START_SEND_CELL : 0);
    task->out = (struct frame_fetch){
        .bytes = limits_bytes_out(&task->limits, front->out_fd < 0),
        .entries = MAX_FILES_OUT,
        .depth = MAX_DEPTH_OUT,
    };
}

static void run_once(const struct job *job, const struct plan *plan, struct attempt *attempt,
                     const struct job_front *front, struct result *result)
{
    fallback_run(attempt, job, result);
    attempt_fetch_out(attempt, front->out_fd, result);
    test_judge(&plan->source, attempt, result);
    fetch_files(&job->fetch, attempt, result);
    attempt_end(attempt, front->exiting);
}

/* A lasting sandbox's network is its keeper's, so the job's share is what was added meanwhile. */
static struct traffic *ask_sandbox(const struct job *job, const struct plan *plan,
                                   const struct job_front *front)
{
    if (!job->sandbox || !plan->has_network)
        return NULL;
    return lasting_network_ask(front->places, &plan->origin->record, front->cancel_fd);
}

static void run_plan(const struct admission *admission, const struct job_front *front,
                     struct result *result)
{
    const struct job *job = &admission->gate.job;
    const struct plan *plan = &admission->plan;
    const struct task *task = &plan->task;
    struct sandbox_spec spec = {
        .places = front->places,
        .image = &plan->image,
        .limits = task->limits,
        .asked = job->limits,
        .user = task->user,
        .tenant = job_tenant(job),
        .mounts = plan->mounts,
        .cold = job->cold,
        .has_network = plan->has_network,
        .shares_disk = front->shares_disk,
        .from = job->from ? &plan->origin->frozen : NULL,
        .attach_to = job->sandbox,
        .max_cpu_time_ns = &plan->max_cpu_time_ns,
        .detaches = job->detach,
        .cancel_fd = front->cancel_fd,
        .meter = front->meter,
        .ready = front->ready,
        .jobs_waiting = front->jobs_waiting,
    };
    struct streams streams;
    struct stream_ends ends = front->streams;
    ends.input = job->detach ? NULL : &job->input;
    if (job->detach)
        ends.input_fd = -1;
    streams_open(&streams, &ends, task->limits.output_bytes);
    if (job->terminal && !job->detach)
        terminal_open(&streams.terminal, front->streams.input_fd);
    CLEANUP(file_list_free) struct file_list built = {0};
    const struct credentials credentials = {.secrets = job->secrets, .upstream = job->upstream};
    const struct network_request network = {
        .allow = &job->allow,
        .public_only = &job->public_only,
        .published = &job->published,
        .credentials = &credentials,
        .caps = job->network_caps,
        .subject = admission->subject,
        .agent_may_be_old = job->from != NULL,
    };
    AUTO_FREE struct traffic *earlier = ask_sandbox(job, plan, front);
    struct attempt attempt = {
        .level = plan->level,
        .spec = &spec,
        .task = task,
        .inputs = &job->inputs,
        .source = &plan->source,
        .built = &built,
        .streams = &streams,
        .network_request = plan->has_network && !job->sandbox ? &network : NULL,
        .on_published = front->on_published,
    };
    if (!plan->compiles || compile_run(job, plan, &spec, &streams, &built, result) == 0) {
        if (job->cases.count > 0)
            cases_run(admission, &attempt, front, result);
        else
            run_once(job, plan, &attempt, front, result);
    }
    if (earlier && (result->traffic = ask_sandbox(job, plan, front)))
        traffic_subtract(result->traffic, earlier);
    streams_close(&streams, front->cancel_fd, result);
    result->kept &= !job->as_script;
    keep_explain(result);
}

/* A process that ends without reading all of it has done nothing wrong. */
static void feed_detached(const struct job *job, const struct job_front *front, uint32_t pid)
{
    const struct job bare = {.sandbox = job->sandbox, .tenant = job->tenant};
    struct process_order order = {{pid, .action = PROCESS_FEED}, &job->input, FEEDING_NS};
    process_tell(&bare, &order, front, &(struct result){0});
    order = (struct process_order){.control = {pid, .action = PROCESS_CLOSE_STDIN}};
    struct job_front steady = *front; /* or a cancelled job would wait for its input's end */
    steady.cancel_fd = -1;
    if (!job->open_stdin && !job_has_terminal(job))
        process_tell(&bare, &order, &steady, &(struct result){0});
}

void job_run(const struct job *job, const struct job_front *front, struct result *result)
{
    if (front->exiting)
        reaper_skip_wait_at_exit();
    result->has_cases = job->cases.count > 0;
    CLEANUP(admission_close) struct admission admission = {.operation = operation_of(job)};
    int status = admission_pass(&admission, job, front, result);
    struct plan *plan = &admission.plan;
    const struct audit_subject *subject = &admission.subject;
    json_auto_t *description = job_records_describe(job, plan, front->policy->digest.text);
    if (status == 0) {
        admission_settle(&admission, front);
        if (job_records_start(subject, description, result) < 0)
            return;
        if (job->cases.count == 0 && !job->detach && !job->as_fusion)
            ask_for_out(&plan->task, front);
        if (lasting_wake(plan, job, front, result) == 0)
            run_plan(&admission, front, result);
        if (result->pid && job->input.size > 0)
            feed_detached(job, front, result->pid);
    }
    if (!admission.gate.is_pending)
        job_records_end(subject, description, result);
}
