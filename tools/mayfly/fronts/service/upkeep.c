#include "mayfly/fronts/service/upkeep.h"

#include "mayfly/fronts/service/clients.h"
#include "mayfly/fronts/service/e2b/e2b.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/queue.h"
#include "mayfly/fronts/service/quota.h"
#include "mayfly/fronts/service/sandbox_usage.h"
#include "mayfly/fronts/service/stops.h"
#include "mayfly/fronts/service/storage.h"
#include "vmm/base/io.h"

#define CHORES_EVERY_NS NS_PER_SECOND
#define GAUGE_EVERY_NS (200 * NS_PER_MS)
#define ERASING_NS (200 * NS_PER_MS)

static void erase_old_jobs(struct service *service)
{
    struct error error;
    int64_t finished_ns = realtime_ns() - service->options->retention_ns;
    int64_t end_ns = monotonic_ns() + ERASING_NS;
    int count;
    do
        count = job_store_erase_old(service->store, finished_ns, &error);
    while (count > 0 && monotonic_ns() < end_ns);
    if (count < 0)
        log_failure("erasing_failed", error.text);
}

static void meter_sandboxes(struct upkeep *upkeep, struct service *service)
{
    struct error error;
    if (sandbox_usage_collect(service->store, service->places, &upkeep->metered_ns, &error) < 0)
        log_failure("metering_failed", error.text);
}

void upkeep_run(struct upkeep *upkeep, struct service *service)
{
    clients_sweep(service->clients);
    stops_enforce(service);
    int64_t now = monotonic_ns();
    if (now >= upkeep->chores_due_ns) {
        upkeep->chores_due_ns = now + CHORES_EVERY_NS;
        quota_count_sandboxes(service);
        queue_review_held(service->queue, NULL);
        meter_sandboxes(upkeep, service);
        e2b_drop_watches(service, now);
        erase_old_jobs(service);
        store_maintain(service->store);
        storage_review(service);
    }
    if (!service->options->slots && now >= upkeep->gauge_due_ns) {
        upkeep->gauge_due_ns = now + GAUGE_EVERY_NS;
        double busy = cpu_gauge_read(&upkeep->gauge);
        queue_lend_slots(service->queue,
                         busy / (double)MAX(service->options->defaults.limits.cpus, 1));
    }
    queue_dispatch(service->queue);
}
