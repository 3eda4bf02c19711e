#include "mayfly/run/judge.h"

#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/policy/bounds.h"
#include "mayfly/run/compile.h"
#include "mayfly/run/judge_cache.h"
#include "vmm/base/cleanup.h"

#define INPUT_FILE JOB_FOLDER "/case.in"
#define OUTPUT_FILE JOB_FOLDER "/case.out"
#define ANSWER_FILE JOB_FOLDER "/case.ans"
#define FEEDBACK_FOLDER JOB_OUT_FOLDER "/"
#define MAX_REMARK 300

/* It handles all that the job does, so it gets no less, and no more memory than was reserved. */
static void choose_limits(struct job *job, const struct plan *of, const struct job_front *front)
{
    CLEANUP(plan_free) struct plan usual = {0};
    struct job lowered = *job;
    if (plan_make_limits(&usual, job, front->places, &(struct error){0}) < 0)
        return; /* its admission will say why */
    policy_lower_defaults(front->policy, &lowered, &usual);
    const struct limits *own = &usual.task.limits, *jobs = &of->task.limits;
    job->limits.memory_bytes =
        MIN(MAX(own->memory_bytes, jobs->memory_bytes), of->judge_memory_bytes);
    job->limits.disk_bytes = jobs->disk_bytes > own->disk_bytes ? jobs->disk_bytes : 0;
    job->limits.output_bytes = jobs->output_bytes > own->output_bytes ? jobs->output_bytes : 0;
}

static int admit(struct judge *judge, const struct admission *of, const struct job_front *front,
                 struct result *result)
{
    struct job_front own = *front;
    own.streams = (struct stream_ends){.input_fd = -1, .output_fds = {-1, -1}};
    judge->job.tenant = (char *)of->subject.tenant;
    judge->job.isolation = (char *)of->plan.level->name;
    choose_limits(&judge->job, &of->plan, front);
    TRY(admission_judge(&judge->admission, &judge->job, &own, result));
    /* An approver has seen its code among the job's, if the job was held. */
    if (gate_needed_approval(&judge->admission.gate) && !gate_needed_approval(&of->gate))
        return result_fail(result, VERDICT_DENIED,
                           "a rule would hold it, and does not hold its job");
    struct plan *plan = &judge->admission.plan;
    plan->compile.limits.memory_bytes = MIN(plan->compile.limits.memory_bytes,
                                            MAX(of->plan.judge_memory_bytes, MIN_COMPILER_MEMORY));
    return 0;
}

static int compile(struct judge *judge, struct streams *streams, struct result *result)
{
    const struct job *job = &judge->admission.gate.job;
    const struct plan *plan = &judge->admission.plan;
    const struct judge_key key = judge_key_of(job, plan);
    int found = judge_cache_get(&key, &judge->built, judge->spec.cancel_fd);
    if (found == -ECANCELED)
        return result_fail(result, VERDICT_CANCELLED, "the job was cancelled");
    if (found != 0)
        return MIN(result_blame(result, VERDICT_ERROR, found), 0);
    int status = compile_run(job, plan, &judge->spec, streams, &judge->built, result);
    judge_cache_put(&key, status < 0 ? NULL : &judge->built);
    return status;
}

static enum verdict verdict_for_failure(const struct result *failure)
{
    enum verdict verdict = failure->verdict;
    bool stands =
        verdict == VERDICT_ERROR || verdict == VERDICT_CANCELLED || verdict == VERDICT_DENIED;
    return stands ? verdict : result_never_started(failure) ? VERDICT_ERROR : VERDICT_INVALID;
}

int judge_open(struct judge *judge, const char *noun, const struct judge_program *program,
               const struct admission *of, const struct job_front *front,
               const struct attempt *pattern, struct result *result)
{
    if (!program->job)
        return 0;
    *judge = (struct judge){.noun = noun,
                            .protocol = program->protocol,
                            .job = *program->job,
                            .admission.operation = OPERATION_RUN};
    const struct plan *plan = &judge->admission.plan;
    CLEANUP(result_free) struct result own = {0};
    int status = admit(judge, of, front, &own);
    judge->spec = (struct sandbox_spec){
        .places = front->places,
        .image = &plan->image,
        .limits = plan->task.limits,
        .asked = judge->admission.gate.job.limits,
        .user = plan->task.user,
        .tenant = of->subject.tenant,
        .shares_disk = front->shares_disk,
        .cancel_fd = front->cancel_fd,
        .meter = front->meter,
        .ready = pattern->spec->ready,
    };
    if (status == 0 && plan->compiles)
        status = compile(judge, pattern->streams, &own);
    return status < 0 ? result_fail(result, verdict_for_failure(&own), "the %s: %s", noun,
                                    own.message.text)
                      : 0;
}

static int make_command(const struct judge *judge, struct texts *argv)
{
    static const char *const operands[][3] = {
        [PROTOCOL_TESTLIB] = {INPUT_FILE, OUTPUT_FILE, ANSWER_FILE},
        [PROTOCOL_ICPC] = {INPUT_FILE, ANSWER_FILE, FEEDBACK_FOLDER},
    };
    const struct texts *usual = &judge->admission.plan.task.argv, *flags = &judge->job.args;
    TRY(texts_add_all(argv, &(struct texts){usual->items, usual->count - flags->count}));
    for (size_t i = 0; i < ARRAY_LENGTH(operands[0]); i++)
        TRY(texts_add(argv, operands[judge->protocol][i]));
    return texts_add_all(argv, flags);
}

/* A JVM exits with 1 for an uncaught exception, and Go with 2 for a panic. */
static bool has_crashed(const struct judging *judging)
{
    const struct language *language = &judging->judge->admission.plan.source.language;
    char said[4096] = "\n";
    blob_read(&judging->result.output[1], 0, said + 1, sizeof said - 2);
    for (const char *const *sign = language->crash_signs; *sign; sign++)
        if (strstr(said, *sign))
            return true;
    return judging->result.exit_code == language->crash_code;
}

/* Whether it has called the solution wrong, and not merely failed. */
static bool judging_rejects(const struct judging *judging)
{
    int code = judging->result.exit_code;
    if (judging->result.verdict != VERDICT_FAILED)
        return false;
    if (judging->judge->protocol == PROTOCOL_ICPC)
        return code == 43;
    /* Wrong, badly formed, with surplus output, with only some points, or too short. */
    return (code == 1 || code == 2 || code == 4 || code == 7 || code == 8) && !has_crashed(judging);
}

static void fetch_report(struct judging *judging, struct attempt *attempt)
{
    bool is_icpc = judging->judge->protocol == PROTOCOL_ICPC;
    const struct frame_fetch caps = {attempt->task->limits.output_bytes, 1, 1};
    CLEANUP(result_free) struct result fetch = {0};
    if (!attempt->end_reported || (is_icpc ? !judging_rejects(judging) : judging->output != NULL))
        return;
    int status =
        attempt_fetch_path(attempt, is_icpc ? FEEDBACK_FOLDER "judgemessage.txt" : OUTPUT_FILE,
                           &caps, &judging->report, &fetch);
    /* Or the checker would blame the solution for what is missing. */
    if (status == -ENOENT || judging->result.verdict != VERDICT_OK)
        return;
    if (status < 0)
        result_fail(&judging->result, fetch.verdict, "its output file: %s", fetch.message.text);
    else if (judging->report.count == 0)
        result_fail(&judging->result, VERDICT_OUTPUT_LIMIT,
                    "its output file is larger than the job's \"max_output\"");
}

void judging_run(struct judging *judging)
{
    const struct judge *judge = judging->judge;
    const struct plan *plan = &judge->admission.plan;
    struct result *result = &judging->result;
    CLEANUP(texts_free) struct texts argv = {0};
    CLEANUP(bytes_free) struct bytes piped = {0};
    bool pipes_output = judging->output && judge->protocol == PROTOCOL_ICPC;
    int status = make_command(judge, &argv) ?: pipes_output ? blob_map(judging->output, &piped) : 0;
    if (result_blame(result, VERDICT_ERROR, status) < 0)
        return;
    struct listed_file files[] = {
        {.path = (char[]){INPUT_FILE}, .content = *judging->input, .mode = 0644},
        {.path = (char[]){ANSWER_FILE}, .content = *judging->answer, .mode = 0644},
        {.path = (char[]){OUTPUT_FILE},
         .captured = judging->output ? *judging->output : (struct blob){0},
         .mode = 0644},
    };
    struct task task = plan->task;
    struct sandbox_spec spec = judge->spec;
    struct stream_ends ends = {
        .input_fd = -1, .input = &piped, .output_fds = {-1, -1}, .room = judging->ends.room};
    task.argv = argv;
    if (judging->control) {
        ends = judging->ends;
        task.control = judging->control;
        task.limits.timeout_ns = judging->timeout_ns;
        spec.cancel_fd = judging->cancel_fd;
    }
    struct streams streams;
    streams_open(&streams, &ends, task.limits.output_bytes);
    struct attempt attempt = {
        .level = plan->level,
        .spec = &spec,
        .task = &task,
        .inputs = &judge->admission.gate.job.inputs,
        .case_files =
            &(struct file_list){files, ARRAY_LENGTH(files) - (judge->protocol == PROTOCOL_ICPC)},
        .source = &plan->source,
        .built = &judge->built,
        .streams = &streams,
    };
    attempt_run(&attempt, result);
    fetch_report(judging, &attempt);
    attempt_end(&attempt, false);
    streams_close(&streams, spec.cancel_fd, result);
}

static bool accepts(const struct judging *judging)
{
    const struct result *result = &judging->result;
    if (judging->judge->protocol == PROTOCOL_ICPC)
        return result->verdict == VERDICT_FAILED && result->exit_code == 42;
    return result->verdict == VERDICT_OK;
}

/* A judge gives its reason first, and a crash its cause last. */
static struct escaped_text remark_of(const struct judging *judging, bool from_end)
{
    bool has_message = judging->judge->protocol == PROTOCOL_ICPC && judging->report.count > 0;
    const struct blob *said =
        has_message ? &judging->report.items[0].captured : &judging->result.output[1];
    char text[MAX_REMARK + 1] = "";
    ssize_t size =
        blob_read(said, from_end ? said->size - MIN(said->size, MAX_REMARK) : 0, text, MAX_REMARK);
    const char *line = text_last_line(&(struct bytes){.data = text, .size = (size_t)MAX(size, 0)});
    return escaped(from_end ? line : text);
}

void judging_decide(const struct judging *judging, struct result *outcome)
{
    const struct result *result = &judging->result;
    const char *noun = judging->judge->noun;
    if (accepts(judging))
        return;
    bool rejects = judging_rejects(judging);
    const struct escaped_text remark = remark_of(judging, !rejects);
    const char *colon = remark.text[0] ? ": " : "";
    if (rejects)
        result_fail(outcome, VERDICT_WRONG_ANSWER, "the %s rejected it%s%s", noun, colon,
                    remark.text);
    else if (result->exited && !result->message.text[0])
        result_fail(outcome, VERDICT_INVALID, "the %s failed with exit code %d%s%s", noun,
                    result->exit_code, colon, remark.text);
    else
        result_fail(outcome, verdict_for_failure(result), "the %s failed: %s", noun,
                    result->message.text);
}

void judging_close(struct judging *judging)
{
    result_free(&judging->result);
    file_list_free(&judging->report);
}

void judge_close(struct judge *judge)
{
    admission_close(&judge->admission);
    file_list_free(&judge->built);
}
