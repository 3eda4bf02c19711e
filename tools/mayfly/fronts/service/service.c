#include "mayfly/fronts/service/service.h"

#include "mayfly/common/lock.h"
#include "mayfly/fronts/service/queue.h"
#include "mayfly/fronts/service/quota.h"
#include "vmm/base/units.h"

/* Captured output waits on the disk until it is stored, where escapes can make it six times as
 * long. */
#define MAX_OUTPUT_BYTES (64 * MIB)

struct shared_policy {
    struct policy policy; /* first, so that its address is this one's */
    atomic_uint users;
};

const struct policy *service_policy(struct service *service)
{
    LOCKED(&service->policy_lock);
    service->policy->users++;
    return &service->policy->policy;
}

void service_policy_release(const struct policy **policy)
{
    struct shared_policy *shared = (struct shared_policy *)TAKE(*policy);
    if (!shared || --shared->users > 0)
        return;
    policy_free(&shared->policy);
    free(shared);
}

int service_load_policy(struct service *service, struct error *error)
{
    struct shared_policy *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return fail_errno(error, "cannot keep the policy");
    fresh->users = 1;
    CLEANUP(service_policy_release) const struct policy *unused = &fresh->policy;
    const char *path = service->options->policy.chosen_path;
    if (path)
        TRY(set_text(&fresh->policy.chosen_path, path, error));
    TRY(policy_load(&fresh->policy, error));
    LOCKED(&service->policy_lock);
    unused = (struct policy *)service->policy;
    service->policy = fresh;
    return 0;
}

struct job_front service_front(struct service *service, const struct policy *policy, int cancel_fd)
{
    return (struct job_front){
        .places = service->places,
        .policy = policy,
        .streams = {.input_fd = -1, .output_fds = {-1, -1}},
        .out_fd = -1,
        .keep_out = true,
        .resume = quota_resume_sandbox,
        .resume_context = service,
        .shares_disk = true,
        .hold_listener = service->hold_listener,
        .cancel_fd = cancel_fd,
        .max.output_bytes = MAX(MAX_OUTPUT_BYTES, service->options->defaults.limits.output_bytes),
    };
}

struct job service_defaults(const struct service *service, const char *tenant)
{
    struct job defaults = service->options->defaults;
    defaults.tenant = (char *)tenant;
    return defaults;
}

struct service_load service_load(struct service *service)
{
    struct service_load load = queue_load(service->queue);
    load.ready = ready_pool_count(service->ready);
    return load;
}

int service_check(struct service *service, struct error *error)
{
    if (service->draining)
        return fail(error, ESHUTDOWN, "the service is stopping");
    TRY(store_check(service->store, error));
    const struct isolation *level = isolation_base(service->level);
    return level->check_host ? level->check_host(error) : 0;
}
