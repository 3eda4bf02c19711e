#include <signal.h>

#include "mayfly/fronts/mcp/actions.h"
#include "mayfly/fronts/mcp/content.h"
#include "mayfly/run/processes.h"
#include "vmm/base/cleanup.h"

int mcp_start_process(struct mcp_use *use)
{
    struct job *job = &use->job;
    TRY(mcp_begin_in_sandbox(use));
    TRY(texts_add(&job->command, "/bin/sh") ?: texts_add(&job->command, "-c"));
    TRY(texts_add(&job->command, mcp_word(use, "command")));
    free(TAKE(job->lang));
    job->detach = job->no_entrypoint = true;
    /* The limit is for calls. This runs on, like any process that a call leaves behind. */
    job->limits.timeout_ns = use->front.max.timeout_ns = 0;
    use->result = (struct result){0};
    job_run(job, &use->front, &use->result);
    if (use->result.verdict != VERDICT_OK)
        return mcp_content_add_result(use->content, &use->result, use->session->text_bytes);
    return mcp_answer(use, json_pack("{sI}", "pid", (json_int_t)use->result.pid));
}

int mcp_list_processes(struct mcp_use *use)
{
    json_auto_t *all = json_array();
    TRY(mcp_begin_in_sandbox(use) ?: processes_list(&use->job, &use->front, all, &use->result));
    return mcp_answer_list(use, "processes", all);
}

static int begin(struct mcp_use *use, uint32_t *pid)
{
    return mcp_begin_in_sandbox(use) ?: mcp_read_scalar(use, "pid", set_pid, pid);
}

int mcp_read_process(struct mcp_use *use)
{
    CLEANUP(process_follower_close) struct process_follower follower = PROCESS_FOLLOWER_NONE;
    uint32_t pid = 0;
    int64_t wait_ns = 0;
    TRY(begin(use, &pid) ?: mcp_read_wait(use, &wait_ns));
    TRY(process_await(&follower, &use->job, pid, wait_ns, &use->front, &use->result));
    json_t *process = follower.description;
    json_object_del(process, "stdout_base64");
    json_object_del(process, "stderr_base64");
    TRY(mcp_cut_member(process, "stdout", use->session->text_bytes));
    TRY(mcp_cut_member(process, "stderr", use->session->text_bytes));
    return mcp_answer(use, json_incref(process));
}

static int tell(struct mcp_use *use, struct process_order *order, enum process_action action)
{
    order->control.action = action;
    return process_tell(&use->job, order, &use->front, &use->result);
}

int mcp_write_process(struct mcp_use *use)
{
    struct process_order order = {.input = &use->job.input,
                                  .timeout_ns = use->session->max.timeout_ns};
    TRY(begin(use, &order.control.pid) ?: mcp_read(use, "text", read_bytes, &use->job.input));
    order.control.window = use->job.window;
    bool closes = json_is_true(json_object_get(use->arguments, "close"));
    if (!order.control.window.rows && !order.input->size && !closes)
        return fail(&use->result.message, EINVAL, "give \"text\", \"close\" or \"terminal_size\"");
    use->job.window = (struct frame_window){0};
    if (order.control.window.rows)
        TRY(tell(use, &order, PROCESS_RESIZE));
    if (order.input->size)
        TRY(tell(use, &order, PROCESS_WRITE));
    if (closes)
        TRY(tell(use, &order, PROCESS_CLOSE_STDIN));
    return mcp_content_add_text(use->content, "sent");
}

int mcp_kill_process(struct mcp_use *use)
{
    struct process_order order = {.control.signal = SIGKILL};
    TRY(begin(use, &order.control.pid));
    TRY(mcp_read_scalar(use, "signal", set_signal, &order.control.signal));
    return tell(use, &order, PROCESS_SIGNAL) ?: mcp_content_add_text(use->content, "sent");
}
