#include "mayfly/fronts/batch/command.h"

#include <signal.h>
#include <string.h>

#include "mayfly/command/emulate.h"
#include "mayfly/command/options.h"
#include "mayfly/command/signals.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/batch/batch.h"
#include "mayfly/job/case_folder.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define DEFAULT_HOST_TIMEOUT_NS (NS_PER_SECOND * 10 * 60)

static int set_slots(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, MAX_SLOTS, field, error);
}

static int set_verdicts(void *field, const char *text, struct error *error)
{
    AUTO_FREE char *copy = strdup(text);
    for (char *rest = copy; rest;) {
        char *name = strsep(&rest, ", ");
        enum verdict verdict = verdict_find(name);
        if (verdict != VERDICT_COUNT)
            ((bool *)field)[verdict] = true;
        else if (name[0] || !text[0])
            return fail(error, EINVAL, "'%s' is no verdict: name some, as in timeout,crashed",
                        escaped(name).text);
    }
    return copy ? 0 : -ENOMEM;
}

#define REFUSAL(name, words)                                            \
    static int name(void *field, const char *text, struct error *error) \
    {                                                                   \
        (void)field, (void)text;                                        \
        return fail(error, EINVAL, "not for a batch: " words);          \
    }

REFUSAL(refuse_code, "each job has its own \"code\"")
REFUSAL(refuse_stdin, "a job has no terminal, and reads its own \"stdin\"")
REFUSAL(refuse_port, "its jobs cannot publish ports")
REFUSAL(refuse_out, "files come back in each result's \"files_base64\", and -o names the results")
REFUSAL(refuse_report, "results are always JSON, on stdout or in the file that -o names")

#define FIELD(name) offsetof(struct batch_options, name)

static const struct setting batch_settings[] = {
    {"jobs", 'j', NULL, "N", "jobs at once (default: what CPUs and memory allow)", set_slots,
     FIELD(slots)},
    {"output", 'o', NULL, "FILE", "write the results here (default: stdout)", set_text,
     FIELD(output_path)},
    {"resume", 0, NULL, NULL, "keep the results in FILE, and run the other jobs", set_flag,
     FIELD(resume)},
    {"rerun", 0, NULL, "VERDICTS", "with --resume, run the jobs with these verdicts again",
     set_verdicts, FIELD(rerun)},
    {"overwrite", 0, NULL, NULL, "discard the results in FILE", set_flag, FIELD(overwrite)},
    {"host-timeout", 0, NULL, "TIME", "wait so long for a faulty host to recover (default: 10m)",
     set_duration, FIELD(host_timeout_ns)},
    {"bare-messages", 0, NULL, NULL, NULL, set_flag, FIELD(bare_messages)},
    {"runner", 0, NULL, "SOCKET", NULL, set_text, FIELD(runner)},
    {.option = "code", .letter = 'c', .set = refuse_code},
    {.option = "tty", .letter = 't', .set = refuse_stdin},
    {.option = "interactive", .letter = 'i', .set = refuse_stdin},
    {.option = "publish", .letter = 'p', .set = refuse_port},
    {.option = "out", .set = refuse_out},
    {.option = "json", .set = refuse_report},
    {.option = "result", .set = refuse_report},
    {0},
};

static void batch_options_free(struct batch_options *options)
{
    job_free(&options->defaults);
    policy_free(&options->policy);
    free(options->output_path);
    free(options->runner);
}

/* Returns 1 if only help was asked for. */
static int read_options(const struct invocation *invocation, struct batch_options *options,
                        struct operands *operands, struct error *error)
{
    const struct option_group groups[] = {{batch_settings, options},
                                          {job_settings, &options->defaults},
                                          {cases_root_settings, &options->defaults},
                                          {policy_settings, &options->policy},
                                          {0}};
    int status = options_read(invocation, groups, operands, error);
    if (status != 0)
        return status;
    if (operands->words.count != 1)
        return fail(error, EINVAL, "give one file of jobs, or - for stdin%s",
                    operands->words.count > 1 ? "; -o names the file of results" : "");
    if (options->resume && options->overwrite)
        return fail(error, EINVAL, "give --resume or --overwrite, not both");
    if (!options->resume && memchr(options->rerun, true, sizeof options->rerun))
        return fail(error, EINVAL, "--rerun needs --resume");
    options->policy.emulating = emulate_is_active(invocation);
    return policy_load(&options->policy, error);
}

static int run_in_rig(const struct invocation *invocation, const struct batch *batch,
                      const char *path, struct error *error)
{
    TRY(job_check_emulable(&batch->options->defaults, error));
    bool is_stdin = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0;
    if (!is_stdin && (!batch->input.is_file || strncmp(path, "/dev/", strlen("/dev/")) == 0))
        return fail(error, ENOTSUP, "%s cannot be reached under --emulate: pass it on stdin, as -",
                    path);
    CLEANUP(texts_free) struct texts writable = {0};
    TRY(emulate_allow_file(&writable, batch->options->output_path, error));
    TRY(batch_build_images(batch, error));
    return emulate_enter(invocation, &writable, error);
}

static int prepare(const struct invocation *invocation, struct batch *batch, const char *path,
                   struct error *error)
{
    const struct isolation *level;
    TRY(isolation_find(batch->options->defaults.isolation, &level, error));
    TRY(input_open(&batch->input, path, error));
    bool runs_here = !batch->options->runner;
    if (runs_here && level->needs_virtualization && emulate_is_needed(invocation))
        return run_in_rig(invocation, batch, path, error);
    if (runs_here && isolation_base(level)->check_host)
        TRY(isolation_base(level)->check_host(error));
    signal(SIGXFSZ, SIG_IGN);
    return batch_prepare(batch, error);
}

static int run(const struct invocation *invocation)
{
    CLEANUP(batch_options_free)
    struct batch_options options = {.host_timeout_ns = DEFAULT_HOST_TIMEOUT_NS};
    CLEANUP(operands_free) struct operands operands = {0};
    struct error error;
    int status = read_options(invocation, &options, &operands, &error);
    if (status != 0)
        return status > 0 ? 0 : give_up(&error);
    CLEANUP(batch_close)
    struct batch batch = {
        BATCH_EMPTY,
        .options = &options,
        .places = &invocation->places,
        .room.places = &invocation->places,
        .emulated = emulate_is_active(invocation),
    };
    if (prepare(invocation, &batch, operands.words.items[0], &error) < 0)
        return give_up(&error);
    AUTO_CLOSE int signals = signals_watch(&error);
    return signals < 0 ? give_up(&error) : batch_run(&batch, signals);
}

const struct command batch_command = {
    .name = "batch",
    .summary = "Run a file of JSON jobs, each in a fresh sandbox",
    .usage = "FILE|- [-j N] [-o FILE [--resume]] [OPTIONS]",
    .example = "  mayfly batch samples.jsonl -o results.jsonl --resume --timeout 10s\n",
    .run = run,
};
