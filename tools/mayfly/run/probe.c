#include "mayfly/run/probe.h"

#include "mayfly/run/run.h"
#include "vmm/base/cleanup.h"

int probe_host(const struct job *defaults, const struct job_front *front, struct error *error)
{
    static char word[] = "true";
    const struct job job = {
        .command = {.items = (char *[]){word, NULL}, .count = 1},
        .no_entrypoint = true,
        .image = defaults->image,
        .from = defaults->from,
        .user = defaults->user,
        .tenant = defaults->tenant,
        .limits = defaults->limits,
        .isolation = defaults->isolation,
        .cold = defaults->cold,
    };
    CLEANUP(approval_owner_close) struct approval_owner owner = {0};
    struct hold hold = {.owner = &owner};
    const struct job_front own = {
        .places = front->places,
        .policy = front->policy,
        .streams = {.input_fd = -1, .output_fds = {-1, -1}},
        .out_fd = -1,
        .cancel_fd = front->cancel_fd,
        .hold = &hold,
        .actor = front->actor,
    };
    CLEANUP(result_free) struct result result = {0};
    job_run(&job, &own, &result);
    if (hold.pending)
        approval_withdraw(front->places, result.job_id, error);
    if (result.verdict == VERDICT_ERROR || result.verdict == VERDICT_CRASHED)
        return fail(error, EIO, "%s", result.message.text);
    if (result.unaudited)
        return fail(error, EIO, "cannot write the audit log");
    return result.verdict == VERDICT_CANCELLED ? -ECANCELED : 0;
}
