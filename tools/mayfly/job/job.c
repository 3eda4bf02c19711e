#include "mayfly/job/job.h"

#include <fcntl.h>
#include <string.h>

#include "mayfly/job/result.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define BYTES_PER_ALLOCATION 32

int job_read_code(struct job *job, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    int status = fd < 0 ? -errno : bytes_read(&job->code, fd, MAX_CODE_BYTES);
    if (status == -ENOENT)
        return fail(error, ENOENT,
                    "there is no file %s: check the path, or put -- before a command of the image",
                    path);
    if (status == -EISDIR)
        return fail(error, EISDIR, "%s is a folder: copy it with --in, and name a file to run",
                    path);
    if (status == -EFBIG)
        return fail(error, EFBIG, "%s is larger than %s: copy data with --in", path,
                    format_size(MAX_CODE_BYTES).text);
    if (status < 0)
        return fail(error, -status, "cannot read %s: %s", path, strerror(-status));
    return set_text(&job->code_name, basename(path), error);
}

int job_check_network(const struct job *job, struct error *error)
{
    const char *any = destinations_first_any(&job->allow);
    if (!any || !upstream_proxy_is_set(&job->upstream))
        return 0;
    return fail(error, EINVAL,
                "'%s' cannot be allowed with --upstream-proxy: that proxy resolves the names, so "
                "Mayfly could not keep the job from private addresses. Allow names or domains",
                any);
}

int job_check_emulable(const struct job *job, struct error *error)
{
    if (!job_has_network(job))
        return 0;
    return fail(error, ENOTSUP,
                "%s does not work under --emulate, whose machine has no network: use `--isolation "
                "gvisor`, or a host with hardware virtualization",
                job->secrets.count > 0 ? "--secret"
                : job->allow.count > 0 ? "--allow"
                                       : "-p");
}

static int copy_text(char **to, const char *text)
{
    return text && !(*to = strdup(text)) ? -ENOMEM : 0;
}

int job_take_defaults(struct job *job, const struct job *defaults)
{
    *job = (struct job){
        .defaults = defaults,
        .compile_timeout_ns = defaults->compile_timeout_ns,
        .image_is_default = defaults->image != NULL,
        .no_entrypoint = defaults->no_entrypoint,
        .limits = defaults->limits,
        .network_caps = defaults->network_caps,
        .upstream = defaults->upstream,
        .cold = defaults->cold,
        .keep = defaults->keep,
        .ipython = defaults->ipython,
        .quiet = defaults->quiet,
        .open_stdin = defaults->open_stdin,
        .await_follower = defaults->await_follower,
        .window = defaults->window,
    };
    TRY(copy_text(&job->context, defaults->context));
    TRY(texts_add_all(&job->labels, &defaults->labels));
    TRY(copy_text(&job->lang, defaults->lang));
    TRY(copy_text(&job->image, defaults->image));
    TRY(copy_text(&job->from, defaults->from));
    TRY(copy_text(&job->workdir, defaults->workdir));
    TRY(copy_text(&job->user, defaults->user));
    TRY(copy_text(&job->isolation, defaults->isolation));
    TRY(copy_text(&job->tenant, defaults->tenant));
    TRY(texts_add_all(&job->compile_args, &defaults->compile_args));
    TRY(texts_add_all(&job->env, &defaults->env));
    TRY(texts_add_all(&job->mounts, &defaults->mounts));
    TRY(texts_add_all(&job->allow, &defaults->allow));
    TRY(secrets_add_defaults(&job->secrets, &defaults->secrets));
    for (size_t i = 0; i < defaults->inputs.count; i++)
        TRY(file_list_add_default(&job->inputs, &defaults->inputs.items[i]));
    return 0;
}

/* Adds a pointer to each run of bytes that may be large. */
static int list_large_bytes(struct job *job, struct bytes *list)
{
#define LIST(field) TRY(bytes_append(list, &(struct bytes *){&(field)}, sizeof(struct bytes *)))
    LIST(job->code);
    LIST(job->input);
    LIST(job->test);
    for (size_t i = 0; i < job->inputs.count; i++)
        LIST(job->inputs.items[i].content);
    for (size_t i = 0; i < job->cases.count; i++) {
        struct test_case *each = &job->cases.items[i];
        LIST(each->input);
        LIST(each->expected);
        LIST(each->args_json);
        LIST(each->expected_json);
        for (size_t j = 0; j < each->files.count; j++)
            LIST(each->files.items[j].content);
    }
    return 0;
#undef LIST
}

void job_set_aside(struct job *job, const struct blob_room *room)
{
    struct job *jobs[] = {job, job->checker.job, job->interactor.job};
    CLEANUP(bytes_free) struct bytes list = {0};
    int status = 0;
    for (size_t i = 0; room && i < ARRAY_LENGTH(jobs) && status == 0; i++)
        status = jobs[i] ? list_large_bytes(jobs[i], &list) : 0;
    job->lacked_disk |=
        status < 0 || blob_set_aside(&job->set_aside, room, (struct bytes **)list.data,
                                     list.size / sizeof(struct bytes *)) < 0;
}

void job_evict(const struct job *job)
{
    blob_evict(&job->set_aside);
}

static uint64_t weigh_texts(const struct texts *texts)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < texts->count; i++)
        bytes += strlen(texts->items[i]) + BYTES_PER_ALLOCATION;
    return bytes;
}

uint64_t job_weigh(const struct job *job)
{
    /* Its plan has a copy of each of these. */
    uint64_t bytes = 2 * (weigh_texts(&job->command) + weigh_texts(&job->args) +
                          weigh_texts(&job->compile_args) + weigh_texts(&job->env));
    for (size_t i = 0; i < job->inputs.count; i++)
        bytes +=
            sizeof job->inputs.items[i] + strlen(job->inputs.items[i].path) + BYTES_PER_ALLOCATION;
    for (size_t i = 0; i < job->cases.count; i++)
        bytes += weigh_texts(&job->cases.items[i].args) + (job->function ? KIB : 0) +
                 job->cases.items[i].files.count * (sizeof(struct listed_file) + NAME_MAX);
    return bytes + job->cases.count * (sizeof(struct test_case) + sizeof(struct result));
}

/* NOLINTNEXTLINE(misc-no-recursion): a judge has no judges. */
void job_free(struct job *job)
{
    struct job *judges[] = {job->checker.job, job->interactor.job};
    for (size_t i = 0; i < ARRAY_LENGTH(judges); i++) {
        if (judges[i])
            job_free(judges[i]);
        free(judges[i]);
    }
    cases_free(&job->cases);
    free(job->function);
    blob_free(&job->set_aside);
    bytes_free(&job->input);
    bytes_free(&job->test);
    bytes_free(&job->code);
    free(job->code_name);
    free(job->lang);
    texts_free(&job->command);
    texts_free(&job->fetch);
    texts_free(&job->args);
    texts_free(&job->compile_args);
    texts_free(&job->env);
    texts_free(&job->mounts);
    texts_free(&job->allow);
    secrets_free(&job->secrets);
    file_list_free(&job->inputs);
    free(job->image);
    free(job->workdir);
    free(job->user);
    free(job->runtime_folder);
    free(job->sandbox);
    free(job->from);
    free(job->isolation);
    free(job->tenant);
    free(job->context);
    free(job->front_data);
    texts_free(&job->labels);
    *job = (struct job){0};
}
