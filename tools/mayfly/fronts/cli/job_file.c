#include "mayfly/fronts/cli/job_file.h"

#include <fcntl.h>
#include <string.h>

#include "mayfly/common/encoding.h"
#include "mayfly/common/json.h"
#include "mayfly/plan/sandbox_json.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* Room for files that fill the default disk, in base64. */
#define MAX_FILE_MIB 1500

const struct setting job_file_settings[] = {
    {"job", 0, NULL, "FILE", "a JSON job, or - for stdin; the options are its defaults", set_text,
     offsetof(struct job_file, path)},
    {0},
};

bool job_file_is_stdin(const struct job_file *file)
{
    return file->path && strcmp(file->path, "-") == 0;
}

static int read_text(const struct job_file *file, struct bytes *text, struct error *error)
{
    /* /dev/stdin cannot be opened if it is a socket, which is what Node gives its children. */
    AUTO_CLOSE int fd = job_file_is_stdin(file) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                                : open(file->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    int status = fd < 0 ? -errno : bytes_read(text, fd, MAX_FILE_MIB * MIB);
    status = status < 0 ? status : encoding_make_utf8(text);
    if (status == -EFBIG)
        return fail(error, EFBIG, "--job: %s is larger than %d MiB", file->path, MAX_FILE_MIB);
    if (status < 0)
        return fail(error, EINVAL, "--job: cannot read %s: %s", file->path, strerror(-status));
    return 0;
}

static void take_defaults(struct job_file *file, struct job *job)
{
    file->defaults = *job;
    *job = (struct job){0};
}

/* Only a command line can say these, so job_take_defaults leaves them behind. */
static void restore_options(struct job_file *file, struct job *job)
{
    job->published = file->defaults.published;
    job->detach = file->defaults.detach;
    job->sandbox = TAKE(file->defaults.sandbox);
    /* The options are this one job's own, so a policy binds its --in as it does without --job. */
    for (size_t i = 0; i < job->inputs.count; i++)
        job->inputs.items[i].is_default = false;
    for (size_t i = 0; i < job->secrets.count; i++)
        job->secrets.items[i].is_default = false;
    /* A lasting sandbox has its level and its network already, whatever the defaults are now. */
    if (job->sandbox)
        job->defaults = NULL;
}

int job_file_read_job(struct job_file *file, struct job *job, struct error *error)
{
    if (job->code.data || job->command.count > 0 || job->args.count > 0)
        return fail(error, EINVAL, "give the job either as --job or on the command line, not both");
    if (job->terminal)
        return fail(error, EINVAL, "--job: a JSON job has no terminal, and reads its \"stdin\"");
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(read_text(file, &text, error));
    take_defaults(file, job);
    TRY(job_from_json(job, &file->label, text.data, text.size, &file->defaults, error));
    restore_options(file, job);
    return 0;
}

int job_file_read_sandbox(struct job_file *file, struct job *job, struct timeouts *timeouts,
                          struct error *error)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(read_text(file, &text, error));
    json_error_t mistake;
    json_auto_t *object =
        json_loadb(text.data ?: "", text.size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &mistake);
    if (!object) {
        json_hide_secrets(&mistake, text.data, text.size);
        return fail(error, EINVAL, "--job: %s is not JSON: %s, on line %d", file->path,
                    mistake.text, mistake.line);
    }
    if (!json_is_object(object))
        return fail(error, EINVAL, "--job: %s must hold a JSON object", file->path);
    take_defaults(file, job);
    TRY(sandbox_from_json(job, timeouts, object, &file->defaults, NULL, error));
    restore_options(file, job);
    return 0;
}

void job_file_free(struct job_file *file)
{
    free(file->path);
    job_free(&file->defaults);
    job_label_free(&file->label);
}
