#include "mayfly/fronts/service/worker.h"

#include <poll.h>
#include <string.h>

#include "mayfly/audit/log.h"
#include "mayfly/common/json.h"
#include "mayfly/fronts/service/fusion.h"
#include "mayfly/fronts/service/host_fault.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/job/result_json.h"
#include "mayfly/policy/gate.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* A job that brings the daemon down must not do so for ever. */
#define MAX_STARTS 10
#define STORE_RETRY_MS 1000

int worker_read_job(const struct service *service, const struct stored_job *stored,
                    const struct bytes *text, const struct blob_room *room, struct job *job,
                    struct job_label *label, struct error *error)
{
    struct job defaults = service_defaults(service, stored->tenant);
    if (stored->sandbox[0]) /* it got its settings when it was created */
        defaults = (struct job){
            .tenant = defaults.tenant,
            .lang = defaults.lang ?: "python",
            .compile_args = defaults.compile_args,
            .compile_timeout_ns = defaults.compile_timeout_ns,
        };
    int status = job_from_text(job, label, text, &defaults, room, error);
    job->defaults = &service->options->defaults;
    TRY(status);
    if (strcmp(job->tenant, stored->tenant) != 0)
        return fail(error, EPERM,
                    "\"tenant\" must be \"%s\", whom the request acts for: an admin names another "
                    "in the header Mayfly-Tenant",
                    stored->tenant);
    job->keep |= !!(stored->flags & JOB_KEEPS);
    job->as_fusion = stored->flags & JOB_TRANSIENT;
    job->detach = stored->flags & JOB_DETACHES;
    return stored->sandbox[0] ? set_text(&job->sandbox, stored->sandbox, error) : 0;
}

struct work {
    struct service *service;
    struct live_job *live;
    struct job job;
    struct job_label label;
    struct result result;
    struct sandbox_meter meter;
    struct hold hold;
    struct account *account;
    struct claim memory; /* from the loading of a large job until it has been judged */
};

static void work_free(struct work *work)
{
    job_free(&work->job);
    job_label_free(&work->label);
    result_free(&work->result);
    claim_release(&work->memory);
}

static int load(struct work *work)
{
    struct service *service = work->service;
    const struct stored_job *stored = &work->live->stored;
    struct result *result = &work->result;
    if (!(work->account = account_of(service->accounts, stored->tenant)))
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    CLEANUP(stored_request_free) struct stored_request request = {0};
    TRY(job_store_load_request(service->store, stored, &request, &result->message));
    const struct bytes *text = &request.text;
    claim_for_json(&work->memory, work->account, text->size,
                   text->size > MAX_BLOB_IN_MEMORY ? json_count_values(text) : 0, true, -1);
    int status = worker_read_job(service, stored, text, &work->account->room, &work->job,
                                 &work->label, &result->message);
    return result_blame(result, VERDICT_INVALID, status);
}

/* A request holds the job's code and variables, and must not outlast it. */
static void withdraw_request(const struct service *service, const struct stored_job *stored)
{
    struct error error;
    if (approval_poll(service->places, stored->id.text) != APPROVAL_NONE &&
        approval_withdraw(service->places, stored->id.text, &error) < 0)
        log_failure("withdrawal_failed", error.text);
}

/* For a job that ends with no run, which would have left a record of its own. */
static void end_unrun(struct work *work, enum verdict verdict, const char *cause)
{
    const struct stored_job *stored = &work->live->stored;
    const struct audit_subject subject = {
        work->service->places, stored->tenant, stored->id.text, work->label.id, stored->actor,
    };
    struct error error;
    json_t *details = json_pack("{ss ss ss}", "decision", verdict_name(verdict), "by", "service",
                                "reason", cause);
    withdraw_request(work->service, stored);
    work->result.unaudited = audit_write(&subject, "decision", details, &error) < 0;
    result_fail(&work->result, verdict, "%s", cause);
}

static void pass_output(void *live, int index, const struct blob *so_far)
{
    queue_add_output(live, index, so_far);
}

static void return_memory(void *context)
{
    struct work *work = context;
    claim_release(&work->memory);
}

static void share_slot(void *context)
{
    const struct work *work = context;
    /* Those who took the slots might be waiting for the memory. */
    if (work->memory.bytes == 0)
        queue_yield(work->live);
}

static void run(struct work *work, const struct policy *policy)
{
    struct service *service = work->service;
    struct live_job *live = work->live;
    struct stored_job *stored = &live->stored;
    int64_t started_ns = monotonic_ns();
    if (job_has_network(&work->job) || work->job.sandbox)
        stored->flags |= JOB_RUNS_ONCE;
    if (live->has_slot &&
        job_store_set_state(service->store, stored, JOB_RUNNING, &work->result.message) < 0)
        return;
    /* A refusal can fail to repeat: a pattern may give up only once, or a snapshot be replaced. */
    work->hold.must_not_start = !live->has_slot;
    struct job_front front = service_front(service, policy, live->cancel_fd);
    front.streams.on_output = stored->flags & JOB_TRANSIENT ? NULL : pass_output;
    front.streams.context = live;
    front.between_cases = share_slot;
    front.streams.room = &work->account->room;
    front.on_judged = return_memory;
    front.context = work;
    front.job_id = stored->id.text;
    front.label = work->label.id;
    front.actor = stored->actor;
    front.meta = stored->flags & JOB_TRANSIENT ? NULL : &work->label.meta;
    front.hold = &work->hold;
    front.meter = &work->meter;
    front.ready = service->ready;
    job_run(&work->job, &front, &work->result);
    if (live->has_slot && !work->hold.pending && !result_never_started(&work->result)) {
        histogram_add(&service->counters.queue_time, started_ns - live->queued_ns);
        histogram_add(&service->counters.run_time, monotonic_ns() - started_ns);
    }
}

static int write_part(void *context, enum job_part part, struct sink sink)
{
    const struct work *work = context;
    const char *id = work->live->stored.id.text;
    if (part != JOB_PART_RESULT)
        return blob_copy(&work->result.output[part], sink);
    if (work->live->stored.flags & JOB_TRANSIENT)
        return fusion_write_reply(&work->result, &work->label.meta, sink);
    const struct result_label label = {
        .job_id = id, .id = work->label.id ?: id, .meta = &work->label.meta};
    return result_write(&work->result, &label, sink);
}

static int store_result(struct work *work, struct error *error)
{
    const struct job_outcome outcome = {
        .verdict = work->result.verdict,
        .usage = {work->result.start != NULL, work->meter.alive_ns, work->meter.cpu_ns},
        .write_part = write_part,
        .context = work,
    };
    return job_store_finish(work->service->store, &work->live->stored, &outcome, error);
}

/* For a result with no output. Only its `meta` can keep it off a full disk, so that may go. */
static int store_small_result(struct work *work, struct error *error)
{
    if (store_result(work, error) == 0)
        return 0;
    blob_free(&work->label.meta);
    return store_result(work, error);
}

/* The slot stays taken meanwhile, so that no more work is done that cannot be kept. */
static bool store_some_result(struct work *work)
{
    struct error error;
    if (store_result(work, &error) == 0)
        return true;
    log_failure("result_not_stored", error.text);
    const char *verdict = verdict_name(work->result.verdict);
    result_free(&work->result);
    work->result = (struct result){0};
    result_fail(&work->result, VERDICT_ERROR, "the job ended as `%s`, but its result was lost: %s",
                verdict, error.text);
    struct pollfd stop = {.fd = work->service->stop_fd, .events = POLLIN};
    while (store_small_result(work, &error) < 0)
        if (poll(&stop, 1, STORE_RETRY_MS) > 0)
            return false;
    return true;
}

static void report(const struct work *work)
{
    const struct stored_job *stored = &work->live->stored;
    const struct result *result = &work->result;
    struct counters *counters = &work->service->counters;
    counters->jobs_done[result->verdict]++;
    bool may_be_host = result->verdict == VERDICT_ERROR || result->verdict == VERDICT_CRASHED;
    if (may_be_host && work->live->has_slot)
        counters->errors_in_a_row++;
    else if (result->start)
        counters->errors_in_a_row = 0;
    /* Other verdicts' messages can quote the job. */
    if (result->verdict == VERDICT_ERROR)
        log_failure("job_failed", result->message.text);
    int64_t wall_us = result->wall_ns / 1000;
    log_event("info", "job",
              json_pack("{ss ss ss ss? sf}", "job_id", stored->id.text, "tenant", stored->tenant,
                        "verdict", verdict_name(result->verdict), "isolation", result->isolation,
                        "wall_ms", (double)wall_us / 1000));
}

static void finish(struct work *work)
{
    bool had_secrets = work->job.secrets.count > 0;
    job_free(&work->job);
    claim_release(&work->memory);
    if (!work->result.start) /* it may have failed before it reached the gate */
        withdraw_request(work->service, &work->live->stored);
    /* No result may outlive its records. A transient job's is not synced either. */
    if (!(work->live->stored.flags & JOB_TRANSIENT) && log_sync(work->service->places) < 0)
        work->result.unaudited = true;
    if (store_some_result(work))
        report(work);
    /* Its request has been erased, but is still in the database's log. */
    if (had_secrets) {
        work->service->store->needs_scrub = true;
        store_scrub(work->service->store);
    }
}

void worker_run_under(struct service *service, struct live_job *live, const struct policy *policy)
{
    CLEANUP(work_free) struct work work = {.service = service, .live = live};
    bool is_loaded = load(&work) == 0;
    if (live->is_cancelled)
        end_unrun(&work, VERDICT_CANCELLED, "the job was cancelled before it started");
    else if (is_loaded)
        run(&work, policy);
    if (work.hold.pending) {
        job_store_set_state(service->store, &live->stored, JOB_PENDING_APPROVAL,
                            &work.result.message);
        queue_hold(live);
        return;
    }
    if (host_fault_defer(service, live, &work.job, &work.result))
        return;
    /* What the service's own end cut short is left for worker_recover. */
    if (work.result.verdict != VERDICT_CANCELLED || live->is_cancelled || service->is_working)
        finish(&work);
    queue_drop(live);
}

void worker_run(struct service *service, struct live_job *job)
{
    if (host_fault_persists(service, job))
        return;
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(service);
    worker_run_under(service, job, policy);
}

static const char *why_not_again(const struct stored_job *stored)
{
    if (stored->state != JOB_RUNNING)
        return NULL;
    if (stored->sandbox[0])
        return "the service stopped while the job ran in its sandbox, so it is not run again";
    if (stored->flags & JOB_RUNS_ONCE)
        return "the service stopped while the job ran with the network, so it is not run again";
    return stored->starts >= MAX_STARTS ? "the service stopped each time that the job ran" : NULL;
}

static int recover(struct service *service, const struct stored_job *stored, struct error *error)
{
    if (stored->flags & JOB_TRANSIENT) {
        withdraw_request(service, stored);
        return 0;
    }
    struct live_job *live;
    if (queue_enter(service->queue, stored, NO_QUOTA, &live) < 0)
        return fail(error, ENOMEM, "there is no memory for the unfinished jobs");
    const char *cause = why_not_again(stored);
    if (cause) {
        CLEANUP(work_free) struct work work = {.service = service, .live = live};
        load(&work); /* for its label */
        end_unrun(&work, VERDICT_ERROR, cause);
        int status = store_small_result(&work, error);
        if (status == 0)
            report(&work);
        queue_drop(live);
        return status;
    }
    (stored->state == JOB_PENDING_APPROVAL ? queue_hold : queue_offer)(live);
    return stored->state == JOB_RUNNING
               ? job_store_set_state(service->store, stored, JOB_QUEUED, error)
               : 0;
}

static int collect(const struct stored_job *job, void *jobs)
{
    return bytes_append(jobs, job, sizeof *job);
}

int worker_recover(struct service *service, struct error *error)
{
    CLEANUP(bytes_free) struct bytes jobs = {0};
    TRY(job_store_each_unfinished(service->store, collect, &jobs, error));
    for (size_t i = 0; i < jobs.size / sizeof(struct stored_job); i++)
        TRY(recover(service, (struct stored_job *)jobs.data + i, error));
    TRY(job_store_erase_transient(service->store, error));
    return 0;
}
