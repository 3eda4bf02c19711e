/* Waits out a fault of the host, or stops the batch if the host cannot run jobs at all. */
#include <poll.h>

#include "mayfly/command/command.h"
#include "mayfly/fronts/batch/batch.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define RECHECK_MS 100

static int give_up_on_host(struct batch *batch, struct error *cause)
{
    batch->host_is_broken = true;
    fail_within(cause, 0, "no job can run here");
    scheduler_stop(&batch->scheduler, cause->text);
    return -ECANCELED;
}

int batch_await_host(struct batch *batch, const struct failures *failures,
                     const struct job_front *front)
{
    int64_t timeout_ns = batch->options->host_timeout_ns;
    struct error cause;
    int status, waited = 0;
    while ((status = host_watch_check(&batch->host, failures, &batch->options->defaults, front,
                                      &cause)) == -EIO) {
        /* A job that is still running may yet show that the host can work. */
        bool has_worked = host_watch_has_worked(&batch->host);
        if ((!has_worked && batch->jobs_under_way == 0) ||
            monotonic_ns() - failures->last_ns >= timeout_ns)
            return give_up_on_host(batch, &cause);
        if (has_worked && !atomic_exchange(&batch->awaits_host, true))
            say("waiting for up to %s (--host-timeout) until jobs can run again: %s",
                format_duration(timeout_ns).text, cause.text);
        if (poll(&(struct pollfd){.fd = front->cancel_fd, .events = POLLIN}, 1, RECHECK_MS) > 0)
            return -ECANCELED;
        waited = 1;
    }
    if (status == 0 && waited && atomic_exchange(&batch->awaits_host, false))
        say("jobs can run again");
    return status < 0 ? status : waited;
}
