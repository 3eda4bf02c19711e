#include "mayfly/run/keep.h"

#include "vmm/base/io.h"
#include "vmm/base/units.h"

int keep_await_turn(const struct task *task, struct link *link)
{
    int64_t asked_ns = monotonic_ns();
    int64_t timeout_ns = link->deadline_ns - asked_ns;
    link->deadline_ns += task->limits.timeout_ns;
    if (task->needs_notebook)
        TRY(link_ask_version(link));
    if (link->agent_version < PROTOCOL_PROCESSES)
        return result_fail(link->result, VERDICT_INVALID,
                           "the sandbox, or its snapshot, is from an earlier release that has no "
                           "--context, --ipython or --no-echo: create another");
    TRY(link_send_text(link, FRAME_KEEP, task->context ?: ""));
    int status = link_expect(link, FRAME_DONE);
    if (status < 0 && monotonic_ns() >= link->deadline_ns)
        return result_fail(link->result, VERDICT_TIMEOUT,
                           "nothing ran, since an earlier --keep call has not ended: wait for it, "
                           "or give more than %s (--timeout)",
                           format_duration(task->limits.timeout_ns).text);
    link->deadline_ns = monotonic_ns() + timeout_ns;
    return status;
}

void keep_explain(struct result *result)
{
    if (result->kept && result->message.text[0])
        result_fail(result, result->verdict, "%s; %s", result->message.text,
                    result->variables_survived ? "the variables survived"
                                               : "the variables were lost");
}
