#include "mayfly/run/container.h"

#include <signal.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/plan/job_records.h"
#include "vmm/base/cleanup.h"

/* Only a broken guest comes near it. */
#define SET_UP_NS (120 * NS_PER_SECOND)

int container_admit(struct container *container)
{
    const struct job *job = container->job;
    struct admission *admission = &container->admission;
    struct result *result = &container->result;
    container->link = (struct link)LINK_CLOSED;
    admission->operation = OPERATION_RUN;
    int status = admission_pass(admission, job, container->front, result);
    container->description =
        job_records_describe(job, &admission->plan, container->front->policy->digest.text);
    TRY(status);
    struct limits *limits = &admission->plan.task.limits;
    limits->timeout_ns = MIN(limits->timeout_ns, admission->plan.max_lifetime_ns ?: INT64_MAX);
    return job_records_start(&admission->subject, container->description, result);
}

int container_foresee(struct container *container)
{
    CLEANUP(admission_close) struct admission trial = {.operation = OPERATION_RUN};
    if (admission_judge(&trial, container->job, container->front, &container->result) == 0)
        return 0;
    container_admit(container);
    container_end(container);
    return -EPERM;
}

static int set_up(struct container *container, enum container_action action, const json_t *spec)
{
    struct link *link = &container->link;
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(result_blame(&container->result, VERDICT_ERROR, json_append(&text, spec)));
    for (size_t sent = 0; sent < text.size; sent += FRAME_MAX_PAYLOAD)
        TRY(link_send(link, FRAME_SPEC, text.data + sent,
                      MIN(text.size - sent, FRAME_MAX_PAYLOAD)));
    const struct frame_container request = {action, container->job->terminal};
    return link_send(link, FRAME_CONTAINER, &request, sizeof request)
               ?: link_expect(link, FRAME_DONE);
}

static int start_and_set_up(struct container *container, const struct container_parts *parts)
{
    const struct plan *plan = &container->admission.plan;
    const struct job_front *front = container->front;
    const struct card *card = parts->card;
    struct result *result = &container->result;
    const struct sandbox_spec spec = {
        .places = front->places,
        .image = &plan->image,
        .limits = plan->task.limits,
        .user = plan->image.user,
        .tenant = container->admission.subject.tenant,
        .container = &(struct container_ends){parts->view_fd, card->tap},
        .cancel_fd = front->cancel_fd,
    };
    container->sandbox = (struct sandbox){.level = plan->level};
    TRY(plan->level->start(&container->sandbox, &spec, result));
    TRY(sandbox_open_link(&container->sandbox, &container->link, front->cancel_fd, SET_UP_NS,
                          result));
    if (container->job->has_card)
        TRY(link_send_parts(&container->link, FRAME_CARD, &card->interface, sizeof card->interface,
                            card->requests.data, card->requests.size));
    return set_up(container, CONTAINER_CREATE, parts->config);
}

static void stop_machine(struct container *container)
{
    engine_resolver_close(&container->resolver);
    sandbox_destroy(&container->sandbox, false);
    link_close(&container->link);
}

int container_create(struct container *container, const struct container_parts *parts)
{
    struct sandbox *sandbox = &container->sandbox;
    struct result *result = &container->result;
    bool needs_resolver = container->job->has_card && parts->has_engine_resolver;
    if (container->job->has_card)
        TRY(result_blame(result, VERDICT_ERROR,
                         card_join(parts->card, needs_resolver, &result->message)));
    int status = start_and_set_up(container, parts);
    if (status < 0 && result_never_started(result) && sandbox->state &&
        sandbox->level->forget_cache(sandbox)) {
        stop_machine(container);
        status = start_and_set_up(container, parts);
    }
    if (status < 0 || !needs_resolver)
        return status;
    return engine_resolver_open(&container->resolver, sandbox, container->front->cancel_fd, result);
}

static int explain_exec_end(void *context, struct result *result)
{
    (void)context;
    result->signal = SIGKILL;
    return result_fail(result, VERDICT_SIGNALED, "the container has ended");
}

/* The first process answers for the time of all. */
static int64_t lack_cpu_time(void *context)
{
    (void)context;
    return -ENOTSUP;
}

int container_join(struct container *container, const json_t *process, int stream)
{
    const struct link_peer peer = {.explain_end = explain_exec_end, .cpu_ns = lack_cpu_time};
    TRY(link_open(&container->link, stream, peer, container->front->cancel_fd, SET_UP_NS,
                  &container->result));
    return set_up(container, CONTAINER_EXEC, process);
}

void container_attend(struct container *container, const struct task_control *control)
{
    const struct job_front *front = container->front;
    struct task task = container->admission.plan.task;
    struct task_control own = *control;
    own.is_suspended = &container->is_suspended;
    task.control = &own;
    struct streams streams;
    streams_open(&streams, &front->streams, task.limits.output_bytes);
    if (container->job->terminal)
        terminal_open(&streams.terminal, front->streams.input_fd);
    container->link.deadline_ns = monotonic_ns() + SET_UP_NS;
    task_run(&task, &container->link, &streams);
    streams_close(&streams, front->cancel_fd, &container->result);
}

int container_connect(struct container *container, struct error *error)
{
    CLEANUP(result_free) struct result own = {0};
    int stream = container->sandbox.level->connect(&container->sandbox, &own);
    *error = own.message;
    return stream;
}

int container_suspend(struct container *container, bool suspends, struct error *error)
{
    container->is_suspended = suspends;
    errno = -container->sandbox.level->suspend(&container->sandbox, suspends);
    return errno ? fail_errno(error, "cannot signal the container's monitor") : 0;
}

void container_end(struct container *container)
{
    if (!container->description)
        return;
    stop_machine(container);
    job_records_end(&container->admission.subject, container->description, &container->result);
    json_decref(TAKE(container->description));
    admission_close(&container->admission);
    container->admission = (struct admission){0};
}
