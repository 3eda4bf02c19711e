#include "mayfly/run/attempt.h"

#include <string.h>

#include "mayfly/agent/download.h"
#include "mayfly/agent/upload.h"
#include "mayfly/run/keep.h"
#include "mayfly/sandbox/attached.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* How long a sandbox may take to start its job. Only a broken one comes near these. */
#define WARM_START_NS (30 * NS_PER_SECOND)
#define COLD_START_NS (180 * NS_PER_SECOND)

#define TIDYING_NS (10 * NS_PER_SECOND)

#define IMPORTS_REACH (16 * KIB)

static int open_network(struct attempt *attempt, int64_t timeout_ns, struct result *result)
{
    const struct published_ports *asked = attempt->network_request->published;
    TRY(network_open(&attempt->network, attempt->network_request, &attempt->sandbox,
                     attempt->spec->cancel_fd, timeout_ns, result));
    for (size_t i = 0; i < asked->count && attempt->on_published; i++)
        if (asked->items[i].host == 0)
            attempt->on_published(network_published(attempt->network)->items[i]);
    return 0;
}

/* Input that would crowd the job's disk stays a pipe. */
static bool has_input_for_a_file(const struct attempt *attempt, const struct upload *upload)
{
    const struct streams *streams = attempt->streams;
    return streams->input_fd < 0 && !streams->input_ended && !attempt->task->keep &&
           !streams->terminal.is_open &&
           streams->input->size <= MAX(INPUT_IN_MEMORY, (upload->max_bytes - upload->bytes) / 2);
}

static int copy_in(struct attempt *attempt)
{
    const struct source *source = attempt->source;
    struct upload upload = {.link = &attempt->link, .max_bytes = attempt->task->limits.disk_bytes};
    TRY(upload_files(&upload, attempt->inputs));
    if (attempt->case_files)
        TRY(upload_files(&upload, attempt->case_files));
    if (source->file.path)
        TRY(upload_own_file(&upload, &source->file));
    if (source->harness.path)
        TRY(upload_own_file(&upload, &source->harness));
    for (size_t i = 0; attempt->built && i < attempt->built->count; i++)
        TRY(upload_own_file(&upload, &attempt->built->items[i]));
    if (attempt->link.agent_version < PROTOCOL_JUDGING || !has_input_for_a_file(attempt, &upload))
        return 0;
    attempt->streams->input_ended = true;
    return upload_input(&attempt->link, attempt->streams->input);
}

static bool depends_on_version(const struct attempt *attempt)
{
    return attempt->inputs->count > 0 || attempt->case_files || attempt->task->lacks_out ||
           has_input_for_a_file(attempt, &(struct upload){.max_bytes = UINT64_MAX});
}

static void hint_at_job(struct attempt *attempt)
{
    static const char word[] = "import ";
    const struct source *source = attempt->source;
    const struct bytes *code = &source->file.content;
    if (!(attempt->task->flags & START_USE_RUNNER))
        return;
    attempt->sandbox.interpreter = attempt->task->argv.items[0];
    attempt->sandbox.has_imports =
        source->harness.path ||
        (code->size > 0 && memmem(code->data, MIN(code->size, IMPORTS_REACH), word, strlen(word)));
}

static int start_and_run(struct attempt *attempt, struct result *result)
{
    const struct sandbox_spec *spec = attempt->spec;
    const struct task *task = attempt->task;
    struct link *link = &attempt->link;
    *link = (struct link)LINK_CLOSED;
    attempt->idle_network = -1;
    attempt->sandbox = (struct sandbox){.level = spec->attach_to ? &attached_isolation
                                                                 : isolation_base(attempt->level)};
    hint_at_job(attempt);
    TRY(attempt->sandbox.level->start(&attempt->sandbox, spec, result));
    result->start = attempt->sandbox.start;
    attempt->started_ns = monotonic_ns();

    bool is_cold = strcmp(attempt->sandbox.start, "cold") == 0;
    int64_t timeout_ns = is_cold ? COLD_START_NS : WARM_START_NS;
    TRY(sandbox_open_link(&attempt->sandbox, link, spec->cancel_fd, timeout_ns, result));
    link->room = attempt->streams->room;
    if (attempt->network_request)
        TRY(open_network(attempt, timeout_ns, result));
    if (task->keep)
        TRY(keep_await_turn(task, link));
    if ((spec->attach_to || spec->from) && depends_on_version(attempt))
        TRY(link_ask_version(link));
    TRY(task_describe(task, link));
    TRY(copy_in(attempt));
    /* What a lasting sandbox has been told to start stays, even if no answer comes. */
    result->may_have_run = spec->attach_to != NULL;
    return task_run(task, link, attempt->streams);
}

static void try_once(struct attempt *attempt, struct result *result)
{
    attempt->end_reported = start_and_run(attempt, result) == 0;
    /* A job that was stopped has no claim to have its last bytes delivered. */
    if (attempt->network && attempt->end_reported && result->exited)
        network_finish(attempt->network, attempt->spec->cancel_fd);
    if (attempt->network)
        attempt->idle_network = network_keep_stream(attempt->network);
    network_close(&attempt->network, result);
    result->may_have_run |=
        attempt->link.job_started || (result->traffic && result->traffic->counts.connections > 0);
}

void attempt_run(struct attempt *attempt, struct result *result)
{
    struct sandbox *sandbox = &attempt->sandbox;
    bool input_ended = attempt->streams->input_ended;
    try_once(attempt, result);
    /* No input has been taken from the caller then, since none is until the job starts. */
    if (result_never_started(result) && sandbox->state && sandbox->level->forget_cache(sandbox)) {
        attempt_end(attempt, false);
        attempt->streams->input_ended = input_ended;
        try_once(attempt, result);
    }
    /* The job may still be running, and only the end of its sandbox is sure to stop it. */
    if (attempt->spec->attach_to && attempt->link.job_started && !attempt->end_reported &&
        attached_condemn(sandbox))
        result_fail(result, result->verdict,
                    "%s; its sandbox did not report its end, and was destroyed",
                    result->message.text);
}

void attempt_fetch_out(struct attempt *attempt, int out_fd, struct result *result)
{
    if (!attempt->end_reported || !(attempt->task->flags & START_SEND_OUT))
        return;
    const struct frame_fetch *caps = &attempt->task->out;
    enum verdict verdict = result->verdict;
    bool job_has_say = verdict == VERDICT_OK || verdict == VERDICT_FAILED;
    struct error message = result->message;
    int status = download_files(&attempt->link, out_fd, caps);
    result->truncated |= status > 0;
    if (status > 0 && job_has_say)
        result_fail(result, VERDICT_OUTPUT_LIMIT,
                    "the files in " JOB_OUT_FOLDER " pass their cap of %s, %u entries or %u levels",
                    format_size(caps->bytes).text, caps->entries, caps->depth);
    /* A guest cannot talk its way out of a time-out by failing afterwards. */
    if (status < 0 && !job_has_say && result->verdict != VERDICT_ERROR)
        result_fail(result, verdict, "%s", message.text);
}

static int ask_for_path(struct attempt *attempt, const char *path, const struct frame_fetch *caps)
{
    struct link *link = &attempt->link;
    link->deadline_ns = monotonic_ns() + TIDYING_NS;
    if (!(attempt->task->flags & START_SEND_OUT))
        TRY(link_expect(link, FRAME_DONE));
    link->may_refuse = true;
    TRY(link_send_parts(link, FRAME_FETCH, caps, sizeof *caps, path, strlen(path)));
    return download_files(link, -1, caps);
}

int attempt_fetch_path(struct attempt *attempt, const char *path, const struct frame_fetch *caps,
                       struct file_list *files, struct result *result)
{
    CLEANUP(result_free) struct result fetch = {0};
    attempt->link.result = &fetch;
    int status = ask_for_path(attempt, path, caps);
    attempt->link.result = result;
    *files = fetch.files;
    fetch.files = (struct file_list){0};
    if (status < 0 && fetch.verdict == VERDICT_INVALID)
        return -ENOENT;
    return status < 0 ? result_fail(result, fetch.verdict, "%s", fetch.message.text) : status;
}

/* A lasting sandbox is metered whole, by its keeper. */
static void meter(struct attempt *attempt)
{
    const struct sandbox_spec *spec = attempt->spec;
    if (!spec->meter || spec->attach_to || !attempt->started_ns || !attempt->sandbox.state)
        return;
    int64_t cpu_ns = attempt->sandbox.level->cpu_ns(&attempt->sandbox);
    int64_t alive_ns = monotonic_ns() - attempt->started_ns;
    spec->meter->alive_ns += alive_ns;
    /* A guest that spoils the reading counts as busy throughout. */
    spec->meter->cpu_ns += cpu_ns >= 0 ? cpu_ns : alive_ns * (int64_t)spec->limits.cpus;
    attempt->started_ns = 0;
}

void attempt_end(struct attempt *attempt, bool exiting)
{
    meter(attempt);
    /* In this order, the guest is not woken just to see its stream close. */
    sandbox_destroy(&attempt->sandbox, exiting);
    link_close(&attempt->link);
    close_fd(&attempt->idle_network);
}
