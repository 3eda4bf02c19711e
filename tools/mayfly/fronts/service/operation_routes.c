/* /healthz, /metrics and /openapi.json */
#include "guest/protocol/embed.h"
#include "mayfly/fronts/service/health.h"
#include "mayfly/fronts/service/metrics.h"
#include "mayfly/fronts/service/route.h"
#include "vmm/base/cleanup.h"

EMBED_FILE(openapi_text, "tools/mayfly/fronts/service/openapi.json");

static int get_health(struct request *request)
{
    TRY(problem_blame(
        &request->problem, PROBLEM_UNAVAILABLE,
        health_check(request->service, request_cancel_fd(request), &request->problem.words)));
    return reply_json(request, 200, json_pack("{ss}", "status", "ok"));
}

static int get_metrics(struct request *request)
{
    const struct caller *caller = &request->caller;
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *to = open_memstream(&text, &size);
    if (!to)
        return -ENOMEM;
    int status =
        metrics_write_tenant(to, request->service, caller_scope(caller), &request->problem.words);
    if (caller->sees_all)
        metrics_write_host(to, request->service);
    if (fclose(to) != 0)
        return -ENOMEM;
    TRY(status);
    return reply_bytes(request, 200, "text/plain; version=0.0.4; charset=utf-8", text, size);
}

static int get_openapi(struct request *request)
{
    return reply_constant(request, "application/json", openapi_text, EMBEDDED_SIZE(openapi_text));
}

const struct route operation_routes[] = {
    {"GET", "/healthz", get_health, ACCESS_OPEN, 0},
    {"GET", "/metrics", get_metrics, ACCESS_TENANT, 0},
    {"GET", "/openapi.json", get_openapi, ACCESS_OPEN, 0},
    {0},
};
