#include "mayfly/fronts/service/host_fault.h"

#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/fronts/service/log.h"
#include "vmm/base/io.h"

#define RECHECK_NS (200 * NS_PER_MS)

static int check_host(struct service *service, const struct live_job *live, struct error *error)
{
    if (service->store->is_failing)
        return fail(error, EIO, "the service cannot write to its database");
    struct job defaults = service->options->defaults;
    defaults.isolation = (char *)isolation_base(service->level)->name;
    /* The command is the operator's, and a policy that denied it would say nothing of the host. */
    const struct job_front front = {.places = service->places,
                                    .policy = &(struct policy){0},
                                    .cancel_fd = live->cancel_fd,
                                    .shares_disk = true,
                                    .actor = "probe"};
    return host_watch_check(&service->host, &live->failures, &defaults, &front, error);
}

bool host_fault_persists(struct service *service, struct live_job *live)
{
    if (!live->awaits_host || !live->has_slot)
        return false;
    live->awaits_host = check_host(service, live, &(struct error){0}) < 0;
    if (!live->awaits_host)
        return false;
    service->counters.errors_in_a_row++;
    queue_defer(live, RECHECK_NS);
    return true;
}

/* The probe's words, since the job's own could quote it. */
static void report(struct service *service, const struct live_job *live, const struct error *cause)
{
    service->counters.jobs_deferred++;
    service->counters.errors_in_a_row++;
    log_event("warning", "job_deferred",
              json_pack("{ss ss so}", "job_id", live->stored.id.text, "tenant", live->stored.tenant,
                        "message", json_text(cause->text, strlen(cause->text))));
}

bool host_fault_defer(struct service *service, struct live_job *live, const struct job *job,
                      const struct result *result)
{
    host_watch_note(&service->host, result);
    if (!result_never_started(result))
        return false;
    /* It was to be refused or held. In its turn it will have a slot for the probe. */
    if (!live->has_slot) {
        queue_defer(live, 0);
        return true;
    }
    struct error cause;
    failures_add(&live->failures, job, result);
    /* If this fails, the database is at fault, and the state is put right by the next try. */
    int stored = job_store_defer(service->store, &live->stored, &cause);
    int status = stored ?: check_host(service, live, &cause);
    if (stored == 0 && status != -ECANCELED &&
        !failures_allow_retry(&live->failures, status < 0, live->cancel_fd))
        return false;
    live->awaits_host = status < 0;
    if (status < 0 && status != -ECANCELED)
        report(service, live, &cause);
    queue_defer(live, status < 0 ? RECHECK_NS : 0);
    return true;
}
