#include "mayfly/fronts/service/health.h"

#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/service.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define PROBE_EVERY_NS (5 * NS_PER_SECOND)

static void probe(struct service *service, int cancel_fd)
{
    static char word[] = "true";
    struct job job = service_defaults(service, service->options->defaults.tenant ?: DEFAULT_TENANT);
    job = (struct job){
        .command = {.items = (char *[]){word, NULL}, .count = 1},
        .no_entrypoint = true,
        .image = job.image,
        .user = job.user,
        .tenant = job.tenant,
        .limits = job.limits,
        .isolation = (char *)isolation_base(service->level)->name,
    };
    /* The command is our own, and a rule that held or denied it would say nothing of the host. */
    const struct job_front front = {.places = service->places,
                                    .policy = &(struct policy){0},
                                    .streams = {.input_fd = -1, .output_fds = {-1, -1}},
                                    .out_fd = -1,
                                    .cancel_fd = cancel_fd,
                                    .actor = "healthz"};
    CLEANUP(result_free) struct result result = {0};
    job_run(&job, &front, &result);
    if (result.verdict == VERDICT_CANCELLED)
        return;
    service->probe_failed = result.verdict == VERDICT_ERROR || result.verdict == VERDICT_CRASHED;
    if (service->probe_failed)
        log_failure("probe_failed", result.message.text);
    else
        service->counters.errors_in_a_row = 0;
}

/* Errors alone prove nothing: one tenant's broken image would take the host out of service, and
 * with no jobs sent to it, it would never come back. */
int health_check(struct service *service, int cancel_fd, struct error *error)
{
    TRY(service_check(service, error));
    if (service->counters.errors_in_a_row == 0) {
        service->probe_failed = false;
        return 0;
    }
    int64_t due_ns = service->next_probe_ns;
    if (monotonic_ns() >= due_ns &&
        atomic_compare_exchange_strong(&service->next_probe_ns, &due_ns, INT64_MAX)) {
        probe(service, cancel_fd);
        service->next_probe_ns = monotonic_ns() + PROBE_EVERY_NS;
    }
    if (service->probe_failed)
        return fail(error, EIO, "jobs cannot run: \"probe_failed\" in the service's log says why");
    return 0;
}
