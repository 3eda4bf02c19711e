#include "mayfly/run/visit.h"

#include "mayfly/run/lasting_admit.h"
#include "mayfly/sandbox/attached.h"
#include "vmm/base/io.h"

#define TIMEOUT_NS (60 * NS_PER_SECOND)

int visit_open(struct visit *visit, const struct job *job, struct visit_purpose purpose,
               const struct job_front *front, struct result *result)
{
    TRY(lasting_admit(&visit->plan, job, front, result));
    const struct origin *origin = visit->plan.origin;
    const char *needs = purpose.needs ?: job->as_user ? "permissions by user" : NULL;
    if (needs)
        TRY(result_blame(result, VERDICT_INVALID,
                         record_check_agent(&origin->record, needs, &result->message)));
    visit->sandbox.level = &attached_isolation;
    const struct sandbox_spec spec = {.places = front->places,
                                      .attach_to = job->sandbox,
                                      .follows = purpose.follows,
                                      .cancel_fd = front->cancel_fd};
    TRY(attached_isolation.start(&visit->sandbox, &spec, result));
    TRY(sandbox_open_link(&visit->sandbox, &visit->link, front->cancel_fd, TIMEOUT_NS, result));
    visit->link.room = front->streams.room;
    visit->link.channel.is_frugal = purpose.follows;
    if (origin->record.agent_version < PROTOCOL_PROCESSES)
        TRY(link_ask_version(&visit->link));
    return purpose.has_files ? link_send_text(&visit->link, FRAME_USER, visit->plan.task.user) : 0;
}

void visit_renew_deadline(struct visit *visit)
{
    visit->link.deadline_ns = monotonic_ns() + TIMEOUT_NS;
}

int visit_next(struct visit *visit, struct frame *frame)
{
    struct link *link = &visit->link;
    link->deadline_ns = monotonic_ns() + TIMEOUT_NS - visit->waited_ns;
    TRY(link_next(link, frame));
    link_allow_for_bytes(link, frame->size);
    if (frame->type == FRAME_ENTRY)
        link_allow_for_file(link);
    visit->waited_ns = MAX(monotonic_ns() + TIMEOUT_NS - link->deadline_ns, 0);
    return 0;
}

void visit_close(struct visit *visit)
{
    link_close(&visit->link);
    sandbox_destroy(&visit->sandbox, false);
    plan_free(&visit->plan);
}
