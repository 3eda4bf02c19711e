/* The routes under /v1/approvals. */
#include <string.h>

#include "mayfly/fronts/service/queue.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/policy/approval.h"
#include "vmm/base/cleanup.h"

/* Each entry has its job's whole code, so senders decide how much memory a list takes. */
#define PAGE_CONTENT_BYTES (4 << 20)

static int list_approvals(struct request *request)
{
    json_auto_t *list = NULL;
    int brief = request_flag(request, "brief");
    TRY(brief);
    struct approval_page page = {.max_bytes = PAGE_CONTENT_BYTES, .is_brief = brief};
    TRY(request_page(request, &page.limit, &page.after_ns));
    TRY(approval_list_page(request->service->places, caller_scope(&request->caller), NULL, &page,
                           &list, &request->problem.words));
    return reply_page(request, "approvals", list, page.after_ns);
}

static int get_approval(struct request *request)
{
    struct service *service = request->service;
    const char *id = request->parameters[0], *tenant = caller_scope(&request->caller);
    int brief = request_flag(request, "brief");
    TRY(brief);
    json_auto_t *list = NULL;
    struct approval_page page = {.limit = 1, .max_bytes = UINT64_MAX, .is_brief = brief};
    TRY(approval_list_page(service->places, tenant, id, &page, &list, &request->problem.words));
    json_t *found = json_array_get(list, 0);
    if (found)
        return json_object_set_new(found, "state", json_string("pending"))
                   ?: reply_json(request, 200, json_incref(found));
    IN_TURN(&service->store->ledgers, request->caller.tenant, TURN_AUDIT);
    int status =
        approval_find_outcome(service->places, tenant, id, &found, &request->problem.words);
    if (status == -ENOENT)
        return refuse(request, PROBLEM_NOT_FOUND, "no such job is waiting for approval");
    return status ?: reply_json(request, 200, found);
}

static int decide(struct request *request, bool approve)
{
    const char *id = request->parameters[0];
    json_auto_t *body = NULL;
    struct approval_decision decision = {
        .approve = approve,
        .approver = request->caller.actor,
        .tenant = caller_scope(&request->caller),
    };
    TRY(request_reason(request, &body, &decision.reason));
    int status = approval_decide(request->service->places, id, &decision, &request->problem.words);
    if (status == -ENOENT)
        return refuse(request, PROBLEM_NOT_FOUND, "no such job is waiting for approval");
    TRY(problem_blame(&request->problem,
                      status == -EALREADY ? PROBLEM_CONFLICT
                      : status == -EPERM  ? PROBLEM_FORBIDDEN
                                          : PROBLEM_INTERNAL,
                      status));
    queue_review_held(request->service->queue, id);
    return reply_json(
        request, 200,
        json_pack("{ss ss}", "job_id", id, "decision", approve ? "approved" : "denied"));
}

static int approve(struct request *request)
{
    return decide(request, true);
}

static int deny(struct request *request)
{
    return decide(request, false);
}

const struct route approval_routes[] = {
    {"GET", "/v1/approvals", list_approvals, ACCESS_APPROVER, 0},
    {"GET", "/v1/approvals/{id}", get_approval, ACCESS_APPROVER, 0},
    {"POST", "/v1/approvals/{id}/approve", approve, ACCESS_APPROVER, 0},
    {"POST", "/v1/approvals/{id}/deny", deny, ACCESS_APPROVER, 0},
    {0},
};
