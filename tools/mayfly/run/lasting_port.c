#include "mayfly/run/lasting_port.h"

#include "mayfly/run/lasting_admit.h"
#include "mayfly/run/pause.h"
#include "mayfly/sandbox/lasting_network.h"
#include "vmm/base/cleanup.h"

static int ask_keeper(const struct admission *admission, const struct job_front *front,
                      struct result *result)
{
    const struct job *job = &admission->gate.job;
    const struct port_request request = {job->port, job->port_is_private, job->network_caps};
    return lasting_network_open_port(front->places, &admission->plan.origin->record, &request,
                                     front->cancel_fd, result);
}

/* `judged` gets the sandbox's record. A denial is met again below, where it is recorded. */
static int open_port(struct admission *judged, const struct job *job, const struct job_front *front,
                     struct result *result)
{
    struct published_port port = job->port;
    CLEANUP(result_free) struct result judgement = {0};
    if (admission_judge(judged, job, front, &judgement) == 0 &&
        lasting_find_port(&judged->plan.origin->record, &port, job->port_is_private))
        return lasting_conclude(result,
                                lasting_wake(&judged->plan, job, front, result) ?: port.host);
    struct job capped = *job;
    const struct origin *origin = judged->plan.origin;
    if (origin) {
        capped.network_caps.connections =
            origin->record.caps.connections ?: job->network_caps.connections;
        capped.network_caps.bytes = origin->record.caps.bytes ?: job->network_caps.bytes;
    }
    admission_close(judged);
    *judged = (struct admission){.operation = OPERATION_PORT};
    int status = lasting_pass(judged, &capped, front, result) ?: ask_keeper(judged, front, result);
    return lasting_end(judged, job, front, NULL, result, status);
}

int lasting_open_port(const struct job *job, const struct job_front *front, struct result *result)
{
    CLEANUP(admission_close) struct admission admission = {.operation = OPERATION_PORT};
    return open_port(&admission, job, front, result);
}

int lasting_connect_port(const struct job *job, const struct job_front *front,
                         struct result *result)
{
    CLEANUP(admission_close) struct admission admission = {.operation = OPERATION_PORT};
    TRY(open_port(&admission, job, front, result));
    return lasting_network_dial(front->places, &admission.plan.origin->record, job->port.guest,
                                front->cancel_fd, result);
}
