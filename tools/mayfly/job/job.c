#include "mayfly/job/job.h"

#include <fcntl.h>
#include <string.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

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

int job_check_emulable(const struct job *job, struct error *error)
{
    if (!job_has_network(job))
        return 0;
    return fail(error, ENOTSUP,
                "%s does not work under --emulate, whose machine has no network: use `--isolation "
                "gvisor`, or a host with hardware virtualization",
                job->allow.count > 0 ? "--allow" : "-p");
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
        .no_entrypoint = defaults->no_entrypoint,
        .limits = defaults->limits,
        .network_caps = defaults->network_caps,
        .cold = defaults->cold,
        .keep = defaults->keep,
    };
    TRY(copy_text(&job->lang, defaults->lang));
    TRY(copy_text(&job->image, defaults->image));
    TRY(copy_text(&job->from, defaults->from));
    TRY(copy_text(&job->workdir, defaults->workdir));
    TRY(copy_text(&job->user, defaults->user));
    TRY(copy_text(&job->isolation, defaults->isolation));
    TRY(copy_text(&job->tenant, defaults->tenant));
    TRY(texts_add_all(&job->compile_args, &defaults->compile_args));
    TRY(texts_add_all(&job->env, &defaults->env));
    TRY(texts_add_all(&job->allow, &defaults->allow));
    for (size_t i = 0; i < defaults->inputs.count; i++) {
        struct listed_file *input = file_list_add(&job->inputs, defaults->inputs.items[i].path);
        TRY(input ? copy_text(&input->host_path, defaults->inputs.items[i].host_path) : -ENOMEM);
        input->is_default = true;
    }
    return 0;
}

void job_free(struct job *job)
{
    for (size_t i = 0; i < job->cases.count; i++) {
        bytes_free(&job->cases.items[i].input);
        bytes_free(&job->cases.items[i].expected);
    }
    free(job->cases.items);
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
    texts_free(&job->allow);
    file_list_free(&job->inputs);
    free(job->image);
    free(job->workdir);
    free(job->user);
    free(job->sandbox);
    free(job->from);
    free(job->isolation);
    free(job->tenant);
    *job = (struct job){0};
}
