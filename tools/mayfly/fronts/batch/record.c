#include "mayfly/fronts/batch/record.h"

#include <fcntl.h>
#include <jansson.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "vmm/base/cleanup.h"

#define RECORD_BYTES 256
#define START_AGAIN "name another output, or start again with --overwrite"

static int find_record(struct path *path, const struct output *output, struct error *error)
{
    return path_format(path, error, "%s.resume", output->path.text);
}

int record_read(const struct output *output, struct fingerprint *input, struct error *error)
{
    struct path path;
    TRY(find_record(&path, output, error));
    AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return fail(error, ENOENT, "%s cannot be resumed without %s: put that back, " START_AGAIN,
                    output->name, path.text);
    if (fd < 0)
        return fail_errno(error, "cannot read %s", path.text);
    json_auto_t *root = json_loadfd(fd, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(root, "version")), jobs, last_line;
    if (version > RECORD_VERSION)
        return fail(error, ENOTSUP, "%s has version %lld: resume it with a newer Mayfly", path.text,
                    version);
    const char *digest;
    int is_complete;
    if (version != RECORD_VERSION ||
        json_unpack(root, "{sI sI sb ss}", "jobs", &jobs, "last_line", &last_line, "complete",
                    &is_complete, "blake2b", &digest) < 0 ||
        jobs < 0 || last_line < jobs)
        return fail(error, EINVAL, "%s is damaged: " START_AGAIN, path.text);
    *input = (struct fingerprint){
        .jobs = (uint64_t)jobs, .last_line = (uint64_t)last_line, .is_complete = is_complete};
    snprintf(input->digest, sizeof input->digest, "%s", digest);
    input->sum = strtoull(json_string_at(root, "sum"), NULL, 16);
    return 0;
}

int record_open(struct input_record *record, const struct output *output,
                const struct fingerprint *input, struct error *error)
{
    TRY(find_record(&record->path, output, error));
    record->fd = open(record->path.text, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (record->fd < 0)
        return fail_errno(error, "cannot write %s", record->path.text);
    TRY(record_update(record, input, error));
    if (ftruncate(record->fd, RECORD_BYTES) < 0 || fdatasync(record->fd) < 0)
        return fail_errno(error, "cannot write %s", record->path.text);
    return 0;
}

int record_update(const struct input_record *record, const struct fingerprint *input,
                  struct error *error)
{
    char text[RECORD_BYTES];
    int size =
        snprintf(text, sizeof text,
                 "{\"version\": %d, \"jobs\": %ju, \"last_line\": %ju, \"complete\": %s, "
                 "\"blake2b\": \"%s\", \"sum\": \"%016jx\"}",
                 RECORD_VERSION, (uintmax_t)input->jobs, (uintmax_t)input->last_line,
                 input->is_complete ? "true" : "false", input->digest, (uintmax_t)input->sum);
    memset(text + size, ' ', sizeof text - (size_t)size);
    text[sizeof text - 1] = '\n';
    errno = ENOSPC; /* for a short write */
    if (pwrite(record->fd, text, sizeof text, 0) != sizeof text)
        return fail_errno(error, "cannot write %s", record->path.text);
    return 0;
}

void record_close(struct input_record *record)
{
    close_fd(&record->fd);
}
