/* mayfly cp */
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/files.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/cp.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

struct cp_options {
    bool follows;
    bool is_exact;
    struct file_mode mode;
};

static const struct setting cp_settings[] = {
    {"follow-link", 'L', NULL, NULL, "if SOURCE is a link, copy what it leads to", set_flag,
     offsetof(struct cp_options, follows)},
    {"no-target-directory", 'T', NULL, NULL, "DEST is the copy itself, even if it is a folder",
     set_flag, offsetof(struct cp_options, is_exact)},
    {"mode", 0, NULL, "OCTAL", "the permissions of a file that comes from stdin", set_file_mode,
     offsetof(struct cp_options, mode)},
    {0},
};

static const struct setting user_settings[] = {
    {"user", 'u', NULL, "USER[:GROUP]", "who reads or owns the files (default: the sandbox's user)",
     set_text, offsetof(struct job, user)},
    {"as-user", 0, NULL, NULL, "write only where that user may", set_flag,
     offsetof(struct job, as_user)},
    {0},
};

/* The colon of ID:PATH, or NULL for a path of the host's. */
static char *find_colon(char *operand)
{
    char *end = operand + strcspn(operand, ":/");
    return *end == ':' && end > operand && access(operand, F_OK) < 0 ? end : NULL;
}

/* Cuts slashes and "/." off the end of a path, and says whether there were any. */
static bool trim(char *path)
{
    size_t whole = strlen(path), length = whole;
    while (length > 1 && (path[length - 1] == '/' || strcmp(path + length - 2, "/.") == 0))
        path[--length] = '\0';
    return length < whole || strcmp(path, "/") == 0;
}

static int copy_in(struct call *call, char *source, struct path *destination, bool is_exact)
{
    struct error *error = &call->result.message;
    struct stat status;
    if (stat(source, &status) < 0)
        return fail_errno(error, "cannot read %s", source);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail(error, EINVAL, "%s is not a file or folder: give a stream on stdin, as -",
                    source);
    int into = is_exact ? 0
               : trim(destination->text)
                   ? 1
                   : lasting_has_folder(&call->job, destination->text, &call->front, &call->result);
    TRY(into);
    AUTO_FREE char *copy = strdup(source);
    const char *name = copy ? basename(copy) : "";
    struct path path = *destination;
    /* "." and ".." have no name of their own: what they hold goes straight in. */
    if (into && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
        TRY(path_format(&path, error, "%s/%s", destination->text, name));
    struct listed_file *input = copy ? file_list_add(&call->job.inputs, path.text) : NULL;
    if (!input || !(input->host_path = strdup(source)))
        return fail_errno(error, "cannot keep the path");
    return lasting_put(&call->job, &call->front, &call->result);
}

/* The agent must know a file's size ahead, so stdin is first set aside on the host's disk. */
static int spool_stdin(struct blob *spooled, const struct blob_room *room, uint64_t max_bytes,
                       struct result *result)
{
    char piece[FRAME_MAX_PAYLOAD];
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, piece, sizeof piece))) > 0) {
        if (spooled->size + (size_t)size > max_bytes)
            return fail(&result->message, result->os_error = ENOSPC,
                        "stdin does not fit the sandbox's disk of %s: raise --disk",
                        format_size(max_bytes).text);
        if ((errno = -blob_append(spooled, room, piece, (size_t)size)))
            return fail_errno(&result->message, "cannot set stdin aside in the state folder");
    }
    return size < 0 ? fail_errno(&result->message, "cannot read stdin") : 0;
}

int cp_stdin(struct call *call, const char *path, struct file_mode mode)
{
    struct result *result = &call->result;
    const struct blob_room room = {.places = call->front.places};
    CLEANUP(record_free) struct record record = {0};
    CLEANUP(blob_free) struct blob spooled = {0};
    CLEANUP(bytes_free) struct bytes content = {0};
    TRY(record_find(&record, room.places, call->job.tenant, call->job.sandbox, &result->message));
    TRY(spool_stdin(&spooled, &room, record.setup.limits.disk_bytes, result));
    if ((errno = -blob_map(&spooled, &content)))
        return fail_errno(&result->message, "cannot read stdin back");
    return one_file_write(&call->job, path, &content, mode, &call->front, result);
}

static int copy_out(struct call *call, struct path *source, const struct cp_options *options,
                    char *destination)
{
    struct error *error = &call->result.message;
    trim(source->text);
    const char *name = strrchr(source->text, '/') + 1;
    if (!name[0] || strcmp(name, "..") == 0)
        return fail(error, EINVAL, "%s has no name to be copied under: name a file or folder",
                    source->text);
    if (options->is_exact)
        trim(destination);
    AUTO_FREE char *copy = strdup(destination);
    if (!copy)
        return fail_errno(error, "cannot keep the path");
    int folder = options->is_exact ? -1
                 : trim(copy)      ? folder_open_or_make(destination, 0777)
                                   : open(destination, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && strcmp(copy, destination) == 0) {
        name = basename(destination);
        folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (folder < 0)
        return fail_errno(error, "cannot write %s", destination);
    call->front.out_fd = folder;
    TRY(lasting_get(&call->job, source->text, options->follows, name, &call->front, &call->result));
    for (size_t i = 0; i < call->result.files_left_out.count; i++)
        say("left out: %s", escaped(call->result.files_left_out.items[i]).text);
    return 0;
}

static int copy(struct call *call, const struct cp_options *options)
{
    struct error *error = &call->result.message;
    char *source = call->operands.words.items[0], *destination = call->operands.words.items[1];
    char *from = find_colon(source), *to = find_colon(destination);
    if (!from == !to)
        return fail(error, EINVAL, "exactly one of the two paths must be in a sandbox, as ID:PATH");
    char *inside = from ?: to;
    *inside++ = '\0';
    TRY(set_text(&call->job.sandbox, from ? source : destination, error));
    struct path path;
    TRY(path_format(&path, error, "%s%s", inside[0] == '/' ? "" : JOB_FOLDER "/", inside));
    if (to && strcmp(source, "-") == 0)
        return cp_stdin(call, path.text, options->mode);
    if (options->mode.is_given)
        return fail(error, EINVAL,
                    "--mode is for a SOURCE of -: other files have modes of their own");
    return from ? copy_out(call, &path, options, destination)
                : copy_in(call, source, &path, options->is_exact);
}

static int cp(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    struct cp_options options = {0};
    const struct option_group groups[] = {
        {cp_settings, &options},         {user_settings, &call.job},  {call_tenant_settings, &call},
        {policy_settings, &call.policy}, {call_json_settings, &call}, {0}};
    return call_end(&call, call_begin(&call, invocation, groups, 2, 2) ?: copy(&call, &options));
}

const struct command cp_command = {
    .name = "cp",
    .summary = "Copy a file or folder into a sandbox, or out of it",
    .usage = "[OPTIONS] SOURCE|- ID:DEST\n"
             "[OPTIONS] ID:SOURCE DEST",
    .example = "  mayfly cp data.csv \"$id:\"\n"
               "  mayfly cp \"$id:/tmp/report.pdf\" .\n",
    .run = cp,
};
