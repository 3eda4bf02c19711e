/* mayfly run and exec */
#include <sys/stat.h>

#include "mayfly/command/emulate.h"
#include "mayfly/command/signals.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/job_operands.h"
#include "mayfly/fronts/cli/report.h"
#include "mayfly/plan/plan.h"
#include "vmm/base/cleanup.h"

static bool is_stream(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

/* Mistakes are found first, since the rig takes seconds to start. Returns 0 for a job that the
 * policy denies, which needs no rig to be told so. */
static int run_in_rig(const struct invocation *invocation, struct job *job, struct policy *policy,
                      const struct operands *operands, struct report *report, struct error *error)
{
    TRY(job_check_emulable(job, error));
    policy->emulating = true;
    const char *source = job_source_operand(job, operands);
    if (!source || !is_stream(source)) {
        CLEANUP(plan_free) struct plan plan = {0};
        TRY(job_take_operands(job, operands, error));
        TRY(plan_make(&plan, job, &invocation->places, report->json, error));
        CLEANUP(result_free) struct result denial = {0};
        const struct job_front front = report_front(report, &invocation->places, policy, -1);
        CLEANUP(gate_close) struct gate gate = job_gate(&front, OPERATION_RUN, &plan);
        if (gate_judge(&gate, job, &denial) < 0)
            return report_open(report, error);
    }
    TRY(report_open(report, error));
    CLEANUP(texts_free) struct texts writable = {0};
    if (report->out_path)
        TRY(set_appended(&writable, report->out_path, error));
    TRY(emulate_allow_file(&writable, report->result_path, error));
    return emulate_enter(invocation, &writable, error);
}

static const struct setting exec_settings[] = {
    {"detach", 'd', NULL, NULL, "return once it has started; its output is discarded", set_flag,
     offsetof(struct job, detach)},
    {0},
};

/* Moves the first operand, the id, into the job. */
static int take_sandbox(struct job *job, struct operands *operands, struct error *error)
{
    if (!(job->sandbox = operands_take_first(operands)))
        return fail(error, EINVAL, "the sandbox's id is missing: see `mayfly exec --help`");
    return job->code.data && !job->lang ? set_text(&job->lang, "python", error) : 0;
}

/* Returns 1 if only help was asked for. */
static int prepare(const struct invocation *invocation, struct job *job, struct policy *policy,
                   struct report *report, struct error *error)
{
    bool is_exec = invocation->command == &exec_command;
    const struct option_group groups[] = {{job_settings, job},
                                          {policy_settings, policy},
                                          {report_settings, report},
                                          {is_exec ? exec_settings : NULL, job},
                                          {0}};
    CLEANUP(operands_free) struct operands operands = {.last_before_rest = is_exec ? 2 : 1};
    int status = options_read(invocation, groups, &operands, error);
    if (status < 0)
        report_notice_json(report, invocation->arguments);
    if (status != 0)
        return status;
    TRY(policy_load(policy, error));
    const struct isolation *level;
    TRY(isolation_find(job->isolation, &level, error));
    if (is_exec)
        TRY(take_sandbox(job, &operands, error));
    else if (level->needs_virtualization && emulate_is_needed(invocation))
        return run_in_rig(invocation, job, policy, &operands, report, error);
    TRY(job_take_operands(job, &operands, error));
    return report_open(report, error);
}

static int run(const struct invocation *invocation)
{
    CLEANUP(job_free) struct job job = {0};
    CLEANUP(policy_free) struct policy policy = {0};
    CLEANUP(report_free) struct report report = REPORT_EMPTY;
    CLEANUP(result_free) struct result result = {.emulated = emulate_is_active(invocation)};
    int status = prepare(invocation, &job, &policy, &report, &result.message);
    if (status > 0)
        return 0;
    if (result_blame(&result, plan_verdict(status), status) < 0) {
        /* Otherwise an earlier run's result would be taken for this one's. */
        struct error unused;
        free(TAKE(report.out_path));
        if (report.result_fd < 0)
            report_open(&report, &unused);
        return report_result(&report, &result);
    }

    AUTO_CLOSE int signals = signals_watch(&result.message);
    if (result_blame(&result, VERDICT_ERROR, signals) >= 0) {
        struct job_front front = report_front(&report, &invocation->places, &policy, signals);
        job_run(&job, &front, &result);
        if (result.verdict == VERDICT_CANCELLED && !result.cancel_signal)
            result.cancel_signal = signals_take(signals);
    }
    return report_result(&report, &result);
}

const struct command run_command = {
    .name = "run",
    .summary = "Run a job in a fresh sandbox",
    .usage = "[OPTIONS] FILE [ARG...]\n"
             "[OPTIONS] --lang LANG -c CODE [ARG...]\n"
             "[OPTIONS] -- COMMAND [ARG...]\n"
             "[OPTIONS] --image NAME",
    .example = "  mayfly run --timeout 10s --in data.csv --out results analyse.py data.csv\n",
    .run = run,
};

const struct command exec_command = {
    .name = "exec",
    .summary = "Run a job in a sandbox that stays up",
    .usage = "ID [OPTIONS] FILE [ARG...]\n"
             "ID [OPTIONS] -c CODE [ARG...]\n"
             "ID [OPTIONS] -- COMMAND [ARG...]",
    .example = "  mayfly exec \"$id\" --timeout 10s -c 'print(6 * 7)'\n"
               "  mayfly exec \"$id\" --detach -- python3 -m http.server\n",
    .run = run,
};
