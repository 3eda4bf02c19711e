#include "mayfly/fronts/service/health.h"

#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/service.h"
#include "mayfly/fronts/service/storage.h"
#include "mayfly/run/probe.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define PROBE_EVERY_NS (5 * NS_PER_SECOND)

static void probe(struct service *service, int cancel_fd)
{
    struct job defaults = service->options->defaults;
    defaults.isolation = (char *)isolation_base(service->level)->name;
    /* The command is the operator's, and a policy that denied it would say nothing of the host. */
    const struct job_front front = {.places = service->places,
                                    .policy = &(struct policy){0},
                                    .cancel_fd = cancel_fd,
                                    .actor = "healthz"};
    struct error error;
    int status = probe_host(&defaults, &front, &error);
    if (status == -ECANCELED)
        return;
    service->probe_failed = status < 0;
    if (service->probe_failed)
        log_failure("probe_failed", error.text);
    else
        service->counters.errors_in_a_row = 0;
}

/* Errors alone prove nothing: one tenant's broken image would take the host out of service, and
 * with no jobs sent to it, it would never come back. */
int health_check(struct service *service, int cancel_fd, struct error *error)
{
    TRY(storage_check_disk(service, 0, error));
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
