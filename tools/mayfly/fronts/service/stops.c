/* That, and the routes under /v1/stops. */
#include "mayfly/fronts/service/stops.h"

#include <sys/timerfd.h>

#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/queue.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/sandbox_index.h"
#include "mayfly/policy/stop.h"
#include "mayfly/run/lasting.h"
#include "vmm/base/cleanup.h"

static int end_work(struct service *service, const struct audit_subject *subject, int cancel_fd,
                    struct error *error)
{
    struct sandbox_count running;
    queue_cancel_tenant(service->queue, subject->tenant);
    TRY(sandbox_index_count(service->sandboxes, subject->tenant, &running, error));
    return running.tenants_own > 0 ? lasting_remove_running(subject, cancel_fd, error) : 0;
}

void stops_enforce(struct service *service)
{
    CLEANUP(texts_free) struct texts tenants = {0};
    stop_list_tenants(service->places, &tenants);
    for (size_t i = 0; i < tenants.count; i++) {
        const struct audit_subject subject = {
            .places = service->places, .tenant = tenants.items[i], .actor = "stop"};
        struct error error;
        /* The main thread must not wait long for a keeper. The next round goes on. */
        AUTO_CLOSE int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 1}, NULL);
        if (end_work(service, &subject, timer, &error) < 0)
            log_failure("stop_failed", error.text);
    }
}

static struct audit_subject subject_of(const struct request *request)
{
    return (struct audit_subject){.places = request->service->places,
                                  .tenant = request->parameters[0],
                                  .actor = request->caller.actor};
}

static int blame(struct request *request, int status)
{
    return problem_blame(&request->problem,
                         status == -EINVAL   ? PROBLEM_BAD_REQUEST
                         : status == -ENOENT ? PROBLEM_NOT_FOUND
                                             : PROBLEM_INTERNAL,
                         status);
}

static int place_stop(struct request *request)
{
    const struct audit_subject subject = subject_of(request);
    json_auto_t *body = NULL;
    const char *reason = NULL;
    TRY(request_reason(request, &body, &reason));
    TRY(blame(request, stop_place(&subject, reason, &request->problem.words)));
    TRY(end_work(request->service, &subject, request->service->stop_fd, &request->problem.words));
    return reply_json(request, 200, stop_describe(subject.places, subject.tenant));
}

static int lift_stop(struct request *request)
{
    const struct audit_subject subject = subject_of(request);
    return blame(request, stop_lift(&subject, &request->problem.words)) ?: reply_nothing(request);
}

static int list_stops(struct request *request)
{
    return reply_json(request, 200,
                      json_pack("{so}", "stops", stop_list(request->service->places)));
}

const struct route stop_routes[] = {
    {"GET", "/v1/stops", list_stops, ACCESS_ADMIN, 0},
    {"PUT", "/v1/stops/{tenant}", place_stop, ACCESS_ADMIN, 0},
    {"DELETE", "/v1/stops/{tenant}", lift_stop, ACCESS_ADMIN, 0},
    {0},
};
