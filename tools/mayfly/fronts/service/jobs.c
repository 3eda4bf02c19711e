/* The routes under /v1/jobs, and what jobs.h shares of them. */
#include "mayfly/fronts/service/jobs.h"

#include <string.h>

#include "mayfly/fronts/service/job_reply.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/queue.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/job/job_json.h"
#include "vmm/base/cleanup.h"

/* Waits until the job has left the queue, and then fills `job`. */
static int await_done(struct request *request, const char *id, int cancel_fd,
                      struct stored_job *job)
{
    CLEANUP(watcher_stop) struct watcher watcher = WATCHER_NONE;
    if (cancel_fd < 0 || watcher_start(&watcher, request->service->queue, id) < 0)
        return refuse(request, PROBLEM_UNAVAILABLE,
                      "the service has no descriptor to wait for job %s", id);
    while (watcher_has_job(&watcher) && watcher_wait(&watcher, cancel_fd, -1) >= 0)
        continue;
    TRY(job_reply_find(request, id, job, NULL));
    if (job->state != JOB_DONE && request->service->is_working) {
        request->service->counters.hang_ups++;
        return refuse(request, PROBLEM_UNAVAILABLE,
                      "the client closed its side of the connection before job %s was done", id);
    }
    if (job->state != JOB_DONE)
        return refuse(request, PROBLEM_UNAVAILABLE,
                      "the service is stopping, and job %s is not done%s", id,
                      job->flags & JOB_TRANSIENT ? "" : ": ask for it after the restart");
    return 0;
}

/* A job that ends by itself meanwhile keeps its own verdict. */
static int cancel(struct request *request, struct stored_job *job)
{
    const struct job_id id = job->id;
    queue_cancel(request->service->queue, id.text);
    return await_done(request, id.text, request->service->stop_fd, job);
}

static void forget(struct request *request, const char *id)
{
    const struct problem kept = request->problem;
    struct stored_job job;
    if (job_reply_find(request, id, &job, NULL) == 0 &&
        (job.state == JOB_DONE || cancel(request, &job) == 0))
        job_store_erase(request->service->store, &job, &request->problem.words);
    request->problem = kept;
}

int jobs_reply_and_forget(struct request *request, const char *id)
{
    struct stored_job job;
    int status = await_done(request, id, request_cancel_fd(request), &job)
                     ?: job_reply_result_once(request, &job);
    if (status < 0)
        forget(request, id);
    return status;
}

int jobs_await_result(struct request *request, const char *id, json_t **fields)
{
    struct stored_job job;
    int status = await_done(request, id, request_cancel_fd(request), &job);
    if (status < 0)
        queue_cancel(request->service->queue, id);
    return status ?: job_reply_load_result(request, &job, fields);
}

static int reply_with_result(struct request *request, const char *id)
{
    struct stored_job job;
    TRY(await_done(request, id, request_cancel_fd(request), &job));
    return job_reply_result(request, &job);
}

int jobs_submit_and_reply(struct request *request, struct submission submission, bool wait)
{
    struct job_id id;
    submission.idempotency_key = request_header(request, "Idempotency-Key");
    TRY(jobs_submit(request, &submission, &id));
    request_drop_body(request);
    snprintf(request->location, sizeof request->location, "/v1/jobs/%s", id.text);
    return wait ? reply_with_result(request, id.text) : job_reply_status(request, 202, id.text);
}

static int post_job(struct request *request)
{
    int wait = request_flag(request, "wait");
    TRY(wait);
    return jobs_submit_and_reply(request, (struct submission){.text = &request->body}, wait);
}

static int get_job(struct request *request)
{
    const char *id = request->parameters[0];
    int wait = request_flag(request, "wait");
    TRY(wait);
    struct stored_job job;
    if (wait) {
        TRY(job_reply_find(request, id, &job, NULL));
        TRY(await_done(request, id, request_cancel_fd(request), &job));
    }
    return job_reply_status(request, 200, id);
}

static int delete_job(struct request *request)
{
    struct store *store = request->service->store;
    struct stored_job job;
    TRY(job_reply_find(request, request->parameters[0], &job, NULL));
    if (job.state != JOB_DONE) {
        TRY(cancel(request, &job));
        return job_reply_status(request, 200, job.id.text);
    }
    IN_TURN(&store->ledgers, job.tenant, TURN_ERASE);
    TRY(job_store_erase(store, &job, &request->problem.words));
    store_scrub(store);
    return reply_nothing(request);
}

/* Unlike DELETE, it cannot erase a job that has just finished. */
static int cancel_job(struct request *request)
{
    struct stored_job job;
    TRY(job_reply_find(request, request->parameters[0], &job, NULL));
    TRY(job.state == JOB_DONE ? 0 : cancel(request, &job));
    return reply_nothing(request);
}

static int get_events(struct request *request)
{
    return job_reply_events(request, request->parameters[0], &server_sent_events);
}

static bool is_state(const char *name)
{
    for (int state = 0; state < JOB_STATES; state++)
        if (strcmp(job_state_names[state], name) == 0)
            return true;
    return false;
}

static int list_jobs(struct request *request)
{
    struct job_page page = {
        .tenant = request->caller.tenant,
        .state = request_query(request, "state"),
        .verdict = request_query(request, "verdict"),
        .idempotency_key = request_query(request, "idempotency_key"),
        .id = request_query(request, "id"),
        .before = INT64_MAX,
    };
    if (page.verdict && verdict_find(page.verdict) == VERDICT_COUNT)
        return refuse(request, PROBLEM_BAD_REQUEST, "\"verdict\" must be one, such as timeout");
    if (page.state && !is_state(page.state))
        return refuse(request, PROBLEM_BAD_REQUEST,
                      "\"state\" must be pending_approval, queued, running or done");
    TRY(request_page(request, &page.limit, &page.before));
    json_auto_t *jobs = json_array();
    TRY(job_store_list(request->service->store, &page, jobs, &request->problem.words));
    return reply_page(request, "jobs", jobs, page.before);
}

const struct route job_routes[] = {
    {"POST", "/v1/jobs", post_job, ACCESS_TENANT, MAX_JOB_JSON_BYTES},
    {"GET", "/v1/jobs", list_jobs, ACCESS_TENANT, 0},
    {"GET", "/v1/jobs/{id}", get_job, ACCESS_TENANT, 0},
    {"DELETE", "/v1/jobs/{id}", delete_job, ACCESS_TENANT, 0},
    {"POST", "/v1/jobs/{id}/cancel", cancel_job, ACCESS_TENANT, 0},
    {"GET", "/v1/jobs/{id}/events", get_events, ACCESS_TENANT, 0},
    {0},
};
