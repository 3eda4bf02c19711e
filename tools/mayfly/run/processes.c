#include "mayfly/run/processes.h"

#include <signal.h>
#include <string.h>

#include "mayfly/agent/ending.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/job/result_json.h"
#include "mayfly/run/lasting_admit.h"
#include "mayfly/sandbox/listing.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define NEEDS "list of processes"
#define MAX_LISTED (2 * (MAX_RUNNING_PROCESSES + MAX_ENDED_PROCESSES))
#define MAX_SHOWN_ARGUMENTS 256
#define INPUT_PIECE_BYTES (FRAME_MAX_PAYLOAD - sizeof(struct frame_control))

int set_pid(void *field, const char *text, struct error *error)
{
    uint64_t pid;
    if (parse_count(text, 1, INT32_MAX, &pid, error) < 0)
        return fail(error, EINVAL, "'%s' is not a pid", escaped(text).text);
    *(uint32_t *)field = (uint32_t)pid;
    return 0;
}

int set_signal(void *field, const char *text, struct error *error)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    uint64_t number = NSIG - 1;
    while (number > 0 && strcasecmp(name, sigabbrev_np((int)number) ?: "?") != 0)
        number--;
    if (number == 0 && parse_count(text, 1, NSIG - 1, &number, error) < 0)
        return fail(error, EINVAL, "'%s' is not a signal, such as TERM, SIGKILL or 9",
                    escaped(text).text);
    *(uint32_t *)field = (uint32_t)number;
    return 0;
}

static bool is_possible(const struct frame_exit *report)
{
    const struct task_ending ending = {.report = *report};
    return report->cause == EXIT_TIMEOUT ||
           ending_report_is_possible(&ending, &(struct limits){.cpu_time_ns = 1});
}

void process_judge(const struct frame_exit *report, struct result *result)
{
    result->wall_ns = report->wall_ns;
    result->cpu_ns = report->cpu_ns;
    result->peak_memory_bytes = report->peak_memory_bytes;
    if (report->cause == EXIT_TIMEOUT)
        result_fail(result, VERDICT_TIMEOUT, "the job ran past its time limit (--timeout)");
    else if (report->cause == EXIT_CPU_LIMIT)
        result_fail(result, VERDICT_CPU_LIMIT, "the job used up its CPU time (--cpu-time)");
    else if (report->cause == EXIT_OUT_OF_MEMORY)
        result_fail(result, VERDICT_OUT_OF_MEMORY,
                    "the job was killed at its memory limit (--memory)");
    else
        ending_judge_own_end(report, result);
}

static int describe_state(json_t *object, const struct frame_process *process)
{
    bool has_ended = process->flags & PROCESS_ENDED;
    struct result end = {0};
    if (has_ended)
        process_judge(&process->exit, &end);
    TRY(json_object_update_new(
        object, json_pack("{ss sb ss? so so so}", "state", has_ended ? "ended" : "running",
                          "stdin_open", !has_ended && (process->flags & PROCESS_STDIN_OPEN),
                          "verdict", has_ended ? verdict_name(end.verdict) : NULL, "exit_code",
                          end.exited ? json_integer(end.exit_code) : json_null(), "signal",
                          end.signal ? json_integer(end.signal) : json_null(), "message",
                          result_words(&end.message))));
    if (!has_ended)
        return 0;
    return json_object_update_new(
        object, json_pack("{sf sf sI}", "wall_ms", result_milliseconds(end.wall_ns), "cpu_ms",
                          result_milliseconds(end.cpu_ns), "peak_memory_bytes",
                          (json_int_t)(end.peak_memory_bytes & INT64_MAX)));
}

/* Takes a PROCESS frame. */
static int describe(struct link *link, const struct frame *frame, struct frame_process *process,
                    json_t **object)
{
    size_t offset = sizeof *process;
    frame_read(frame, process, sizeof *process);
    const char *workdir = frame_next_text(frame, &offset);
    if (frame->type != FRAME_PROCESS || !workdir ||
        frame->size > sizeof *process + PROCESS_MAX_TEXT ||
        ((process->flags & PROCESS_ENDED) && !is_possible(&process->exit)))
        return link_violation(link, "an impossible process");
    json_auto_t *command = json_array();
    for (const char *word; json_array_size(command) < MAX_SHOWN_ARGUMENTS &&
                           (word = frame_next_text(frame, &offset));)
        if (json_array_append_new(command, json_any_string(word)) < 0)
            return result_blame(link->result, VERDICT_ERROR, -ENOMEM);
    *object =
        json_pack("{sI sO so so sb}", "pid", (json_int_t)process->pid, "command", command,
                  "workdir", json_any_string(workdir), "started", listing_time(process->started_ns),
                  "terminal", !!(process->flags & PROCESS_ON_TERMINAL));
    return result_blame(link->result, VERDICT_ERROR,
                        describe_state(*object, process) ? -ENOMEM : 0);
}

int processes_list(const struct job *job, const struct job_front *front, json_t *array,
                   struct result *result)
{
    AUTO_VISIT(visit);
    TRY(visit_open(&visit, job, (struct visit_purpose){.needs = NEEDS}, front, result));
    TRY(link_send(&visit.link, FRAME_PROCESSES, NULL, 0));
    for (size_t count = 0; count <= MAX_LISTED; count++) {
        struct frame frame;
        TRY(link_next(&visit.link, &frame));
        if (frame.type == FRAME_DONE)
            return lasting_conclude(result, 0);
        json_auto_t *object = NULL;
        TRY(describe(&visit.link, &frame, &(struct frame_process){0}, &object));
        if (json_array_append(array, object) < 0)
            return result_blame(result, VERDICT_ERROR, -ENOMEM);
    }
    return link_violation(&visit.link, "too many processes");
}

static int send_order(struct visit *visit, const struct process_order *order, const char *input,
                      size_t size)
{
    struct link *link = &visit->link;
    visit_renew_deadline(visit);
    TRY(link_send_parts(link, FRAME_CONTROL, &order->control, sizeof order->control, input, size));
    if (!process_action_has_input(order->control.action))
        return link_expect(link, FRAME_DONE);
    struct frame frame;
    int taken = link_await(link, &frame,
                           order->timeout_ns ? monotonic_ns() + order->timeout_ns : INT64_MAX);
    if (taken == 0)
        return result_fail(link->result, VERDICT_TIMEOUT,
                           "process %u has not read its stdin for %s", order->control.pid,
                           format_duration(order->timeout_ns).text);
    TRY(taken);
    return frame.type == FRAME_DONE ? 0 : link_violation(link, "a frame out of turn");
}

int process_tell(const struct job *job, const struct process_order *order,
                 const struct job_front *front, struct result *result)
{
    AUTO_VISIT(visit);
    TRY(visit_open(&visit, job, (struct visit_purpose){.needs = NEEDS}, front, result));
    if (order->control.action == PROCESS_SIGNAL) {
        const struct audit_subject subject = {.places = front->places,
                                              .tenant = visit.plan.origin->record.setup.tenant,
                                              .actor = front->actor};
        audit_removal(&subject, "kill",
                      json_pack("{ss sI sI}", "sandbox", job->sandbox, "process",
                                (json_int_t)order->control.pid, "signal",
                                (json_int_t)order->control.signal));
    }
    const struct bytes *input =
        order->input && order->input->data ? order->input : &(struct bytes){.data = ""};
    size_t sent = 0;
    do {
        size_t size = MIN(input->size - sent, INPUT_PIECE_BYTES);
        TRY(send_order(&visit, order, input->data + sent, size));
        bytes_evict(input);
        sent += size;
    } while (sent < input->size);
    return lasting_conclude(result, 0);
}

int process_follow(struct process_follower *follower, const struct job *job,
                   const struct frame_follow *request, const struct job_front *front,
                   struct result *result)
{
    struct link *link = &follower->visit.link;
    const struct visit_purpose purpose = {.needs = NEEDS,
                                          .follows = request->flags & FOLLOW_TO_END};
    struct frame frame;
    follower->request = *request;
    TRY(visit_open(&follower->visit, job, purpose, front, result));
    TRY(link_send(link, FRAME_FOLLOW, request, sizeof *request));
    TRY(link_next(link, &frame));
    TRY(describe(link, &frame, &follower->process, &follower->description));
    for (int i = 0; i < 2; i++) {
        uint64_t written = follower->process.written[i];
        follower->offsets[i] =
            request->flags & FOLLOW_FROM_NOW ? written : MIN(request->offsets[i], written);
    }
    return lasting_conclude(result, 0);
}

static int take_end(struct process_follower *follower, const struct frame *frame)
{
    struct link *link = &follower->visit.link;
    struct frame_process *process = &follower->process;
    frame_read(frame, &process->exit, sizeof process->exit);
    if (!is_possible(&process->exit))
        return link_violation(link, "an impossible result");
    process->flags |= PROCESS_ENDED;
    if (describe_state(follower->description, process) < 0)
        return result_blame(link->result, VERDICT_ERROR, -ENOMEM);
    return PROCESS_IS_DONE;
}

static int take_frame(struct process_follower *follower, const struct frame *frame,
                      struct process_output *output)
{
    bool is_endless = follower->request.flags & FOLLOW_TO_END;
    struct frame_skipped skipped;
    if (frame->type == FRAME_EXIT)
        return take_end(follower, frame);
    if (frame->type == FRAME_DONE && !is_endless)
        return PROCESS_IS_DONE;
    if (frame->type == FRAME_SKIPPED) {
        frame_read(frame, &skipped, sizeof skipped);
        *output = (struct process_output){skipped.is_stderr != 0, NULL, skipped.bytes & INT64_MAX};
    } else if (frame->type == FRAME_STDOUT || frame->type == FRAME_STDERR) {
        *output = (struct process_output){frame->type == FRAME_STDERR, (const char *)frame->payload,
                                          frame->size};
    } else {
        return link_violation(&follower->visit.link, "a frame out of turn");
    }
    follower->received += MAX(frame->size, 1);
    follower->offsets[output->index] += output->size;
    if (output->size == 0 || (!is_endless && follower->received > 4 * PROCESS_TAIL_BYTES))
        return link_violation(&follower->visit.link, "output that it cannot have kept");
    return output->data ? PROCESS_OUTPUT : PROCESS_SKIPPED;
}

int process_next(struct process_follower *follower, struct process_output *output, int64_t until_ns)
{
    struct link *link = &follower->visit.link;
    struct frame frame;
    visit_renew_deadline(&follower->visit);
    int taken = follower->request.flags & FOLLOW_TO_END ? link_await(link, &frame, until_ns)
                                                        : visit_next(&follower->visit, &frame) ?: 1;
    return taken <= 0 ? taken : take_frame(follower, &frame, output);
}

json_t *process_output_to_json(const struct process_output *output)
{
    if (!output->data)
        return json_pack("{sI}", "skipped", (json_int_t)output->size);
    bool is_text = text_is_utf8(output->data, output->size);
    return json_pack("{so so*}", "text", json_text(output->data, output->size), "base64",
                     is_text ? NULL : json_base64(output->data, output->size));
}

static int collect_tails(struct process_follower *follower, struct bytes tails[2])
{
    struct process_output output;
    int news;
    while ((news = process_next(follower, &output, 0)) == PROCESS_OUTPUT || news == PROCESS_SKIPPED)
        if (news == PROCESS_OUTPUT &&
            bytes_append(&tails[output.index], output.data, output.size) < 0)
            return result_blame(follower->visit.link.result, VERDICT_ERROR, -ENOMEM);
    return MIN(news, 0);
}

static int add_tails(const struct process_follower *follower, const struct bytes tails[2])
{
    json_t *description = follower->description;
    static const char *const keys[][3] = {{"stdout", "stdout_base64", "stdout_written"},
                                          {"stderr", "stderr_base64", "stderr_written"}};
    bool is_cut = false;
    for (int i = 0; i < 2; i++) {
        const char *data = tails[i].data ?: "";
        size_t size = tails[i].size;
        is_cut |= follower->offsets[i] > size;
        TRY(json_object_update_new(
            description, json_pack("{so so* sI}", keys[i][0], json_text(data, size), keys[i][1],
                                   text_is_utf8(data, size) ? NULL : json_base64(data, size),
                                   keys[i][2], (json_int_t)(follower->offsets[i] & INT64_MAX))));
    }
    return json_object_set_new(description, "truncated", json_boolean(is_cut));
}

static int await_end(const struct job *job, uint32_t pid, int64_t wait_ns,
                     const struct job_front *front, struct result *result)
{
    CLEANUP(process_follower_close) struct process_follower waiter = PROCESS_FOLLOWER_NONE;
    const struct frame_follow request = {.pid = pid, .flags = FOLLOW_TO_END | FOLLOW_NO_OUTPUT};
    int64_t now = monotonic_ns();
    TRY(process_follow(&waiter, job, &request, front, result));
    return process_next(&waiter, &(struct process_output){0}, now + MIN(wait_ns, INT64_MAX - now));
}

int process_await(struct process_follower *follower, const struct job *job, uint32_t pid,
                  int64_t wait_ns, const struct job_front *front, struct result *result)
{
    if (wait_ns > 0)
        TRY(await_end(job, pid, wait_ns, front, result));
    TRY(process_follow(follower, job, &(struct frame_follow){.pid = pid}, front, result));
    struct bytes tails[2] = {0};
    int status = collect_tails(follower, tails);
    if (status == 0 && add_tails(follower, tails) < 0)
        status = result_blame(follower->visit.link.result, VERDICT_ERROR, -ENOMEM);
    bytes_free(&tails[0]);
    bytes_free(&tails[1]);
    return status;
}

void process_follower_close(struct process_follower *follower)
{
    visit_close(&follower->visit);
    json_decref(TAKE(follower->description));
}
