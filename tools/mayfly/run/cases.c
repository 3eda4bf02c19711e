#include "mayfly/run/cases.h"

#include <string.h>

#include "mayfly/run/one_case.h"
#include "vmm/base/cleanup.h"

/* What each stream of a case keeps, once the cases before it have used up the job's cap. */
#define MIN_KEPT 256

/* What all cases keep is in one spool, that of `last`. */
static void keep_within(struct result *outcome, uint64_t room[2], struct blob *last,
                        const struct blob_room *disk)
{
    for (int i = 0; i < 2; i++) {
        struct blob *output = &outcome->output[i];
        uint64_t kept = MIN(output->size, MAX(room[i], MIN_KEPT));
        room[i] -= MIN(room[i], kept);
        outcome->truncated |= kept < output->size;
        int status = blob_pack(output, kept, last, disk);
        if (status < 0) {
            result_fail(outcome, VERDICT_ERROR, "cannot keep its output on the host: %s",
                        strerror(-status));
            return;
        }
    }
}

/* Then the cases that are left cannot be run either. */
static bool ends_the_job(const struct result *outcome)
{
    enum verdict verdict = outcome->verdict;
    return verdict == VERDICT_ERROR || verdict == VERDICT_INVALID || verdict == VERDICT_CANCELLED ||
           result_never_started(outcome);
}

static void add_up(struct result *result, const struct result *outcome, bool has_judge)
{
    result->wall_ns += outcome->wall_ns;
    result->cpu_ns += MIN(outcome->cpu_ns, INT64_MAX - result->cpu_ns);
    result->peak_memory_bytes = MAX(result->peak_memory_bytes, outcome->peak_memory_bytes);
    result->peak_rss_bytes = MAX(result->peak_rss_bytes, outcome->peak_rss_bytes);
    result->truncated |= outcome->truncated;
    if (outcome->traffic)
        result_blame(result, VERDICT_ERROR, traffic_add(&result->traffic, outcome->traffic));
    /* Or a solution could wipe out its wrong answers by upsetting its checker. */
    bool judge_failed = has_judge && outcome->verdict == VERDICT_INVALID;
    if (result->verdict != VERDICT_OK && (!ends_the_job(outcome) || judge_failed))
        return;
    result->verdict = outcome->verdict;
    result->exited = outcome->exited;
    result->exit_code = outcome->exit_code;
    result->signal = outcome->signal;
    result->isolation = outcome->isolation;
    result->start = outcome->start;
    result->message.text[0] = '\0';
    if (outcome->message.text[0] && outcome->name)
        result_fail(result, outcome->verdict, "case %s: %s", outcome->name, outcome->message.text);
    else if (outcome->message.text[0])
        result_fail(result, outcome->verdict, "case %zu: %s", result->case_count,
                    outcome->message.text);
}

void cases_run(const struct admission *admission, const struct attempt *pattern,
               const struct job_front *front, struct result *result)
{
    const struct job *job = &admission->gate.job;
    const struct plan *plan = &admission->plan;
    if (!(result->cases = calloc(job->cases.count, sizeof *result->cases))) {
        result_blame(result, VERDICT_ERROR, -ENOMEM);
        return;
    }
    struct sandbox_spec spec = *pattern->spec;
    CLEANUP(ready_pool_close) struct ready_pool *own_pool = NULL;
    struct error unused; /* with no pool, the cases are only slower */
    if (!spec.ready && ready_pool_open_for_queue(&own_pool, 1, &unused) == 0)
        spec.ready = own_pool;
    struct attempt attempt = *pattern;
    attempt.spec = &spec;

    CLEANUP(judge_close) struct judge checker = {0};
    CLEANUP(judge_close) struct judge interactor = {0};
    if (judge_open(&checker, "checker", &job->checker, admission, front, &attempt, result) < 0 ||
        judge_open(&interactor, "interactor", &job->interactor, admission, front, &attempt,
                   result) < 0)
        return;
    const struct case_setting setting = {job, &attempt, checker.noun ? &checker : NULL,
                                         interactor.noun ? &interactor : NULL};

    /* A limit that was raised for large answers keeps no more of them. */
    uint64_t kept =
        MIN(plan->task.limits.output_bytes, limits_with_defaults(&job->limits, true).output_bytes);
    uint64_t room[2] = {kept, kept};
    CLEANUP(blob_free) struct blob last = {0};
    result->verdict = VERDICT_OK;
    for (size_t i = 0; i < job->cases.count; i++) {
        if (i > 0 && front->between_cases)
            front->between_cases(front->context);
        struct result *outcome = &result->cases[result->case_count++];
        spec.jobs_waiting = pattern->spec->jobs_waiting + job->cases.count - result->case_count;
        checker.spec.jobs_waiting = interactor.spec.jobs_waiting =
            job->cases.count - result->case_count;
        one_case_run(&setting, &job->cases.items[i], outcome);
        keep_within(outcome, room, &last, pattern->streams->room);
        add_up(result, outcome, job_has_judge(job));
        free(TAKE(outcome->traffic));
        /* Earlier cases left nothing behind, unless they had a network or a lasting sandbox. */
        result->may_have_run =
            outcome->may_have_run || (i > 0 && (plan->has_network || job->sandbox));
        if (ends_the_job(outcome) || (job->fail_fast && outcome->verdict != VERDICT_OK))
            return;
    }
}
