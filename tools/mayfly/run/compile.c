#include "mayfly/run/compile.h"

#include "mayfly/run/fallback.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* The host keeps the product until the job ends. */
#define MAX_BUILT_BYTES (256 * MIB)

static int keep_product(struct file_list *fetched, struct file_list *built, struct result *compiled)
{
    for (size_t i = 0; i < fetched->count; i++) {
        struct path path;
        TRY(path_format(&path, &compiled->message, JOB_FOLDER "/%s", fetched->items[i].path));
        struct listed_file *file = file_list_add(built, path.text);
        if (!file)
            return -ENOMEM;
        file->mode = fetched->items[i].mode;
        file->captured = blob_share(&fetched->items[i].captured);
    }
    return 0;
}

static int fetch_product(struct attempt *attempt, const struct plan *plan, struct file_list *built,
                         struct result *compiled)
{
    const char *program = plan->source.program;
    struct frame_fetch caps = {
        .bytes = MIN(plan->task.limits.disk_bytes, MAX_BUILT_BYTES),
        .entries = MAX_FILES_OUT,
        .depth = MAX_DEPTH_OUT,
    };
    CLEANUP(file_list_free) struct file_list fetched = {0};
    int status = attempt_fetch_path(attempt, program, &caps, &fetched, compiled);
    if (status > 0)
        return result_fail(compiled, VERDICT_OUTPUT_LIMIT, "the program is larger than %s",
                           format_size(caps.bytes).text);
    if (status == -ENOENT)
        return result_fail(compiled, VERDICT_COMPILE_ERROR, "the compiler made no %s", program);
    TRY(status);
    return result_blame(compiled, VERDICT_ERROR, keep_product(&fetched, built, compiled));
}

static void compile(const struct job *job, const struct plan *plan, struct sandbox_spec spec,
                    const struct blob_room *room, struct file_list *built, struct result *compiled)
{
    spec.limits = plan->compile.limits;
    struct streams streams;
    streams_open(&streams,
                 &(struct stream_ends){.input_fd = -1, .output_fds = {-1, -1}, .room = room},
                 spec.limits.output_bytes);
    struct attempt attempt = {
        .level = plan->level,
        .spec = &spec,
        .task = &plan->compile,
        .inputs = &job->inputs,
        .source = &plan->source,
        .streams = &streams,
    };
    fallback_run(&attempt, job, compiled);
    if (compiled->verdict == VERDICT_OK)
        fetch_product(&attempt, plan, built, compiled);
    attempt_end(&attempt, false);
    streams_close(&streams, spec.cancel_fd, compiled);
}

static int fail_as_compiler_did(const struct result *compiled, const struct limits *limits,
                                struct result *result)
{
    switch (compiled->verdict) {
    case VERDICT_ERROR:
    case VERDICT_INVALID:
    case VERDICT_CANCELLED:
    case VERDICT_CRASHED:
        return result_fail(result, compiled->verdict, "%s", compiled->message.text);
    case VERDICT_FAILED:
        return result_fail(result, VERDICT_COMPILE_ERROR, "the compiler exited with %d",
                           compiled->exit_code);
    case VERDICT_TIMEOUT:
        return result_fail(result, VERDICT_COMPILE_ERROR,
                           "the compiler ran past its time limit of %s (--compile-timeout)",
                           format_duration(limits->timeout_ns).text);
    default:
        return result_fail(result, VERDICT_COMPILE_ERROR, "while compiling, %s",
                           compiled->message.text);
    }
}

static int put_as_stderr(void *streams, const void *data, size_t size)
{
    return streams_put(streams, 1, data, size) == STREAMS_FLOWING ? 0 : -EPIPE;
}

int compile_run(const struct job *job, const struct plan *plan, const struct sandbox_spec *spec,
                struct streams *streams, struct file_list *built, struct result *result)
{
    struct result *compiled = result->compile = calloc(1, sizeof *compiled);
    if (!compiled)
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    compiled->emulated = result->emulated;
    compile(job, plan, *spec, streams->room, built, compiled);
    if (compiled->verdict == VERDICT_OK)
        return 0;
    result->isolation = compiled->isolation;
    result->start = compiled->start;
    result->may_have_run = compiled->may_have_run;
    for (int i = 0; i < 2; i++)
        blob_copy(&compiled->output[i], (struct sink){put_as_stderr, streams});
    return fail_as_compiler_did(compiled, &plan->compile.limits, result);
}
