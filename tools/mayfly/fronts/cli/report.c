#include "mayfly/fronts/cli/report.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/audit/audit.h"
#include "mayfly/common/files.h"
#include "mayfly/common/text.h"
#include "mayfly/job/result_json.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define MAX_NAMED 10

#define FIELD(name) offsetof(struct report, name)

const struct setting report_settings[] = {
    {"out", 0, NULL, "DIR", "receives what the job leaves in /job/out", set_text, FIELD(out_path)},
    {"json", 0, NULL, NULL, "print the result, with the output captured in it", set_flag,
     FIELD(json)},
    {"result", 0, NULL, "FILE", "stream as usual, and write the result here", set_text,
     FIELD(result_path)},
    {"quiet", 'q', NULL, NULL, "with --result: leave Mayfly's own messages to that", set_flag,
     FIELD(quiet)},
    {"interactive", 'i', NULL, NULL, "has no effect: stdin is always passed on", set_flag,
     FIELD(interactive)},
    {0},
};

const struct setting report_pid_settings[] = {
    {"print-pid", 0, NULL, NULL, "with -d: print its pid", set_flag, FIELD(prints_pid)},
    {0},
};

int report_open(struct report *report, struct error *error)
{
    if (report->out_path) {
        report->out_fd = folder_open_or_make(report->out_path, 0777);
        int code = report->out_fd < 0               ? -report->out_fd
                   : access(report->out_path, W_OK) ? errno
                                                    : 0;
        if (code)
            return fail(error, code, "--out: cannot write in the folder %s: %s", report->out_path,
                        strerror(code));
    }
    if (report->result_path) {
        report->result_fd =
            open(report->result_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        if (report->result_fd < 0)
            return fail_errno(error, "--result: cannot write %s", report->result_path);
    }
    return 0;
}

void report_notice_json(struct report *report, char **arguments)
{
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
        report->json |= strcmp(*arguments, "--json") == 0;
}

static bool is_quiet(const struct report *report)
{
    return report->quiet && report->result_fd >= 0;
}

static void say_published(struct published_port port)
{
    say("port %u is published at 127.0.0.1:%u", port.guest, port.host);
}

struct job_front report_front(const struct report *report, const struct places *places,
                              const struct policy *policy, int cancel_fd)
{
    return (struct job_front){
        .places = places,
        .policy = policy,
        .streams.input_fd = report->label ? -1 : STDIN_FILENO,
        .streams.output_fds = {report->json ? -1 : STDOUT_FILENO,
                               report->json ? -1 : STDERR_FILENO},
        .out_fd = report->out_fd,
        .keep_out = report->json || report->result_path,
        .cancel_fd = cancel_fd,
        .exiting = true,
        .on_held = is_quiet(report) ? NULL : say_held,
        .on_published = say_published,
        .label = report->label ? report->label->id : NULL,
    };
}

static int write_json(const struct report *report, const struct result *result)
{
    char id[sizeof result->job_id];
    memcpy(id, result->job_id, sizeof id);
    if (!id[0])
        text_random_id(id, AUDIT_ID_DIGITS);
    const struct job_label *given = report->label ?: &(struct job_label){0};
    const struct result_label label = {
        .id = given->id ?: id, .meta = &given->meta, .ends_line = true};
    if (report->result_fd >= 0)
        TRY(result_write(result, &label, sink_to_fd(report->result_fd)));
    return report->json ? result_write(result, &label, sink_to_fd(STDOUT_FILENO)) : 0;
}

static void explain(const struct report *report, const struct result *result)
{
    const struct texts *left_out = &result->files_left_out;
    for (size_t i = 0; report->out_path && i < MIN(left_out->count, MAX_NAMED); i++)
        say("left out of %s: %s", report->out_path, escaped(left_out->items[i]).text);
    if (report->out_path && left_out->count > MAX_NAMED)
        say("and %zu more, which --json lists", left_out->count - MAX_NAMED);
    size_t refusals = result->traffic ? result->traffic->refusal_count : 0;
    for (size_t i = 0; result->verdict != VERDICT_OK && i < MIN(refusals, MAX_NAMED); i++)
        say("refused a connection: %s", result->traffic->refusals[i].reason);
    if (result->verdict != VERDICT_OK && result->traffic && result->traffic->unreachable)
        say("%s", result->traffic->last_unreachable);
    if (result->verdict != VERDICT_OK && result->hit_pids)
        say("the job reached its limit of processes (--pids)");
    if (result->verdict != VERDICT_OK && result->hit_disk)
        say("the job filled its disk (--disk)");
    if (result->verdict != VERDICT_OK && result->fallback_reason.text[0])
        say("%s", result->fallback_reason.text);
    /* As with any program in a pipeline, a reader that has had enough is no news. */
    if (result->message.text[0] && result->cancel_signal != SIGPIPE)
        say("%s", result->message.text);
}

static void say_outcome(const struct report *report, const struct result *result)
{
    if (result->unaudited)
        say("the job's end could not be written to the audit log");
    if (!report->json)
        explain(report, result);
    else if (result->verdict == VERDICT_INVALID || result->verdict == VERDICT_ERROR)
        say("%s", result->message.text);
}

int report_result(const struct report *report, const struct result *result)
{
    if (result->pid && !report->json && report->prints_pid)
        printf("%u\n", result->pid);
    else if (result->pid && !report->json && isatty(STDERR_FILENO))
        say("started process %u", result->pid);
    if (!is_quiet(report))
        say_outcome(report, result);
    int status = report->json || report->result_fd >= 0 ? write_json(report, result) : 0;
    if (status == -EPIPE)
        return 128 + SIGPIPE;
    if (status < 0) {
        say("cannot write the result: %s", strerror(-status));
        return EXIT_CODE_MAYFLY;
    }
    return result_exit_code(result);
}

void report_free(struct report *report)
{
    free(report->out_path);
    free(report->result_path);
    close_fd(&report->out_fd);
    close_fd(&report->result_fd);
}
