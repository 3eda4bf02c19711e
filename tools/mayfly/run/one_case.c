#include "mayfly/run/one_case.h"

#include <string.h>

#include "mayfly/job/case_folder.h"
#include "mayfly/plan/harness.h"
#include "mayfly/run/fallback.h"
#include "mayfly/run/interaction.h"
#include "mayfly/run/test.h"
#include "vmm/base/cleanup.h"

/* What a case changes of its job's task. Its files borrow their contents. */
struct case_task {
    struct task task;
    struct texts argv;
    struct file_list files;
    struct path arguments_path;
};

static void case_task_free(struct case_task *own)
{
    texts_free(&own->argv);
    free(own->files.items);
}

static int adapt_task(struct case_task *own, const struct case_setting *setting,
                      const struct test_case *test_case)
{
    const struct job *job = setting->job;
    struct task *task = &own->task;
    *task = *setting->pattern->task;
    task->limits.timeout_ns = test_case->timeout_ns ?: task->limits.timeout_ns;
    if (!(own->files.items = calloc(test_case->files.count + 1, sizeof *own->files.items)))
        return -ENOMEM;
    for (; own->files.count < test_case->files.count; own->files.count++)
        own->files.items[own->files.count] = test_case->files.items[own->files.count];
    if (job->function) {
        static char none[] = "[]";
        TRY(path_format(&own->arguments_path, &(struct error){0}, "%s" ARGUMENTS_SUFFIX,
                        setting->pattern->source->mark));
        own->files.items[own->files.count++] = (struct listed_file){
            .path = own->arguments_path.text,
            .content = test_case->args_json.data
                           ? test_case->args_json
                           : (struct bytes){.data = none, .size = strlen(none)},
            .mode = 0644};
    } else if (test_case->args_json.data) {
        TRY(texts_add_all(&own->argv,
                          &(struct texts){task->argv.items, task->argv.count - job->args.count}));
        TRY(texts_add_all(&own->argv, &test_case->args));
        task->argv = own->argv;
    }
    return 0;
}

/* `interaction` is NULL unless the job has an interactor. */
static void run_solution(const struct case_setting *setting, const struct test_case *test_case,
                         struct interaction *interaction, struct result *outcome)
{
    const struct job *job = setting->job;
    CLEANUP(case_task_free) struct case_task own = {0};
    struct attempt attempt = *setting->pattern;
    struct stream_ends ends = {.input_fd = -1,
                               .input = &test_case->input,
                               .output_fds = {-1, -1},
                               .room = attempt.streams->room};
    if (result_blame(outcome, VERDICT_ERROR, adapt_task(&own, setting, test_case)) < 0 ||
        (interaction &&
         interaction_begin(interaction, own.task.limits.timeout_ns, &ends, outcome) < 0))
        return;
    struct streams streams;
    streams_open(&streams, &ends, own.task.limits.output_bytes);
    attempt.streams = &streams;
    attempt.task = &own.task;
    attempt.case_files = own.files.count > 0 ? &own.files : NULL;
    /* A conversation cannot be held back for a second attempt. */
    if (interaction && attempt.level->fallback)
        attempt.level = isolation_base(attempt.level);
    fallback_run(&attempt, job, outcome);
    if (interaction)
        interaction_wind_up(interaction, outcome);
    if (job->function)
        test_judge_value(attempt.source, &job->comparison, test_case, &attempt, outcome);
    else
        test_judge(attempt.source, &attempt, outcome);
    attempt_end(&attempt, false);
    streams_close(&streams, attempt.spec->cancel_fd, outcome);
    if (interaction)
        interaction_end(interaction, outcome);
}

static void compare_output(const struct job *job, const struct bytes *expected,
                           struct result *outcome)
{
    ssize_t line = comparison_find_difference(&job->comparison, &outcome->output[0], expected);
    if (line < 0)
        result_fail(outcome, VERDICT_ERROR, "cannot read back stdout: %s", strerror((int)-line));
    if (line > 0)
        result_fail(outcome, VERDICT_WRONG_ANSWER,
                    "stdout differs from what was expected at line %zd", line);
}

static void run_and_judge(const struct case_setting *setting, const struct test_case *test_case,
                          struct result *outcome)
{
    const struct judging blank = {.input = &test_case->input,
                                  .answer = &test_case->expected,
                                  .ends.room = setting->pattern->streams->room};
    struct interaction interaction = {.judging = blank};
    interaction.judging.judge = setting->interactor;
    run_solution(setting, test_case, setting->interactor ? &interaction : NULL, outcome);
    if (outcome->verdict == VERDICT_OK && setting->checker) {
        CLEANUP(judging_close) struct judging check = blank;
        struct file_list *written = &interaction.judging.report;
        check.judge = setting->checker;
        check.output = written->count > 0 ? &written->items[0].captured : &outcome->output[0];
        judging_run(&check);
        judging_decide(&check, outcome);
    } else if (outcome->verdict == VERDICT_OK && !setting->interactor && !setting->job->function) {
        compare_output(setting->job, &test_case->expected, outcome);
    }
    judging_close(&interaction.judging);
}

void one_case_run(const struct case_setting *setting, const struct test_case *test_case,
                  struct result *outcome)
{
    const struct cases *cases = &setting->job->cases;
    CLEANUP(loaded_case_free) struct loaded_case loaded = {0};
    struct test_case whole = *test_case;
    if (test_case->name &&
        result_blame(outcome, VERDICT_ERROR,
                     set_text(&outcome->name, test_case->name, &outcome->message)) < 0)
        return;
    if (cases->folder) {
        int status = case_folder_load(&loaded, cases, test_case, setting->pattern->streams->room,
                                      &outcome->message);
        if (result_blame(outcome, plan_verdict(status), status) < 0)
            return;
        whole.input = loaded.input;
        whole.expected = loaded.expected;
    }
    run_and_judge(setting, &whole, outcome);
}
