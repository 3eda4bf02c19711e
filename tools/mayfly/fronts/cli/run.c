/* mayfly run and exec */
#include <sys/stat.h>

#include "mayfly/command/emulate.h"
#include "mayfly/command/signals.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/job_file.h"
#include "mayfly/fronts/cli/job_operands.h"
#include "mayfly/fronts/cli/report.h"
#include "mayfly/run/admission.h"
#include "vmm/base/cleanup.h"

static bool is_stream(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

/* Starts as all zeros, but for its report. */
struct run_options {
    struct job job;
    struct job_file file;
    struct policy policy;
    struct report report;
};

static void run_options_free(struct run_options *options)
{
    job_free(&options->job);
    job_file_free(&options->file);
    policy_free(&options->policy);
    report_free(&options->report);
}

static int take_job(struct run_options *options, const struct operands *operands,
                    struct error *error)
{
    TRY(job_take_operands(&options->job, operands, error));
    if (!options->file.path)
        return 0;
    options->report.label = &options->file.label;
    return job_file_read_job(&options->file, &options->job, error);
}

/* Mistakes are found first, since the rig takes seconds to start. Returns 0 for a job that the
 * policy denies, which needs no rig to be told so. */
static int run_in_rig(const struct invocation *invocation, struct run_options *options,
                      const struct operands *operands, struct error *error)
{
    struct job *job = &options->job;
    struct report *report = &options->report;
    TRY(job_check_emulable(job, error));
    options->policy.emulating = true;
    const char *source = options->file.path ?: job_source_operand(job, operands);
    if (!job_file_is_stdin(&options->file) && (!source || !is_stream(source))) {
        TRY(take_job(options, operands, error));
        TRY(job_check_emulable(job, error));
        const struct job_front front =
            report_front(report, &invocation->places, &options->policy, -1);
        CLEANUP(admission_close) struct admission admission = {.operation = OPERATION_RUN};
        CLEANUP(result_free) struct result refusal = {0};
        int status = admission_judge(&admission, job, &front, &refusal);
        if (refusal.verdict == VERDICT_DENIED)
            return report_open(report, error);
        if (status < 0)
            return fail(error, -status, "%s", refusal.message.text);
    }
    TRY(report_open(report, error));
    CLEANUP(texts_free) struct texts writable = {0};
    if (report->out_path)
        TRY(set_appended(&writable, report->out_path, error));
    TRY(emulate_allow_file(&writable, report->result_path, error));
    return emulate_enter(invocation, &writable, error);
}

/* Moves the first operand, the id, into the job. */
static int take_sandbox(struct run_options *options, struct operands *operands, struct error *error)
{
    struct job *job = &options->job;
    if (!(job->sandbox = operands_take_first(operands)))
        return fail(error, EINVAL, "the sandbox's id is missing: see `mayfly exec --help`");
    bool has_no_name = job->code.data || options->file.path;
    return has_no_name && !job->lang ? set_text(&job->lang, "python", error) : 0;
}

/* Returns 1 if only help was asked for. */
static int prepare(const struct invocation *invocation, struct run_options *options,
                   struct error *error)
{
    bool is_exec = invocation->command == &exec_command;
    const struct option_group groups[] = {{job_settings, &options->job},
                                          {job_file_settings, &options->file},
                                          {policy_settings, &options->policy},
                                          {report_settings, &options->report},
                                          {is_exec ? exec_settings : NULL, &options->job},
                                          {report_pid_settings, &options->report},
                                          {0}};
    CLEANUP(operands_free) struct operands operands = {.last_before_rest = is_exec ? 2 : 1};
    int status = options_read(invocation, groups, &operands, error);
    if (status < 0)
        report_notice_json(&options->report, invocation->arguments);
    if (status != 0)
        return status;
    TRY(policy_load(&options->policy, error));
    const struct isolation *level;
    TRY(isolation_find(options->job.isolation, &level, error));
    if (is_exec)
        TRY(take_sandbox(options, &operands, error));
    else if (level->needs_virtualization && emulate_is_needed(invocation))
        return run_in_rig(invocation, options, &operands, error);
    TRY(take_job(options, &operands, error));
    return report_open(&options->report, error);
}

static int run(const struct invocation *invocation)
{
    CLEANUP(run_options_free) struct run_options options = {.report = REPORT_EMPTY};
    struct report *report = &options.report;
    CLEANUP(result_free) struct result result = {.emulated = emulate_is_active(invocation)};
    int status = prepare(invocation, &options, &result.message);
    if (status > 0)
        return 0;
    if (result_blame(&result, plan_verdict(status), status) < 0) {
        /* Otherwise an earlier run's result would be taken for this one's. */
        struct error unused;
        free(TAKE(report->out_path));
        if (report->result_fd < 0)
            report_open(report, &unused);
        return report_result(report, &result);
    }

    AUTO_CLOSE int signals = signals_watch(&result.message);
    if (result_blame(&result, VERDICT_ERROR, signals) >= 0) {
        struct job_front front =
            report_front(report, &invocation->places, &options.policy, signals);
        job_run(&options.job, &front, &result);
        if (result.verdict == VERDICT_CANCELLED && !result.cancel_signal)
            result.cancel_signal = signals_take(signals);
    }
    return report_result(report, &result);
}

const struct command run_command = {
    .name = "run",
    .summary = "Run a job in a fresh sandbox",
    .usage = "[OPTIONS] FILE [ARG...]\n"
             "[OPTIONS] --lang LANG -c CODE [ARG...]\n"
             "[OPTIONS] -- COMMAND [ARG...]\n"
             "[OPTIONS] --image NAME\n"
             "[OPTIONS] --job FILE",
    .example = "  mayfly run --timeout 10s --in data.csv --out results analyse.py data.csv\n",
    .run = run,
};

const struct command exec_command = {
    .name = "exec",
    .summary = "Run a job in a sandbox that stays up",
    .usage = "ID [OPTIONS] FILE [ARG...]\n"
             "ID [OPTIONS] -c CODE [ARG...]\n"
             "ID [OPTIONS] -- COMMAND [ARG...]\n"
             "ID [OPTIONS] --job FILE",
    .example = "  mayfly exec \"$id\" --timeout 10s -c 'print(6 * 7)'\n"
               "  pid=$(mayfly exec \"$id\" -d --print-pid -- python3 -m http.server)\n",
    .run = run,
};
