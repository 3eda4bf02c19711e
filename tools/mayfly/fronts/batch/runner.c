#include "mayfly/fronts/batch/runner.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "mayfly/common/decoder.h"
#include "mayfly/common/json.h"
#include "mayfly/common/json_members.h"
#include "mayfly/common/json_writer.h"
#include "mayfly/isolation/isolation.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

static int send_request(int fd, const struct batch_task *task, const struct job *job)
{
    /* A level that does not exist is for the other batch to refuse. */
    const struct isolation *level;
    struct error unused;
    bool dedicated =
        isolation_find(job->isolation, &level, &unused) == 0 && level->needs_dedicated_host;
    json_auto_t *header =
        json_pack("{si ss sb sI}", "version", RUNNER_VERSION, "tenant", job_tenant(job),
                  "dedicated", dedicated, "size", (json_int_t)task->job.text_size);
    CLEANUP(bytes_free) struct bytes line = {0};
    TRY(json_append(&line, header));
    TRY(bytes_append_text(&line, "\n"));
    TRY(write_all(fd, line.data, line.size));
    TRY(write_all(fd, task->text, task->job.text_size));
    return shutdown(fd, SHUT_WR) < 0 ? -errno : 0;
}

static int exchange(const char *socket_path, const struct batch_task *task, const struct job *job,
                    struct bytes *answer, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(socket_path) >= sizeof address.sun_path)
        return fail(error, ENAMETOOLONG, "the path %s is too long: shorten $TMPDIR", socket_path);
    memcpy(address.sun_path, socket_path, strlen(socket_path));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return fail_errno(error, "cannot reach it");
    int status = send_request(fd, task, job);
    if (status < 0)
        return fail(error, -status, "cannot send it a job: %s", strerror(-status));
    while ((status = read_piece(fd, task->scheduler->cancel_fd, answer, error)) > 0)
        continue;
    TRY(status);
    if (answer->size == 0 || strchr(answer->data, '\n') != answer->data + answer->size - 1)
        return fail(error, EPIPE, "it ended with a job unanswered");
    return 0;
}

static int read_answer(const struct bytes *answer, struct result *result, struct error *error)
{
    CLEANUP(json_members_free)
    struct json_members members = {.text = answer->data, .size = answer->size};
    int more;
    result->verdict = VERDICT_COUNT;
    while ((more = json_members_next(&members, error)) > 0) {
        const char *key = json_string_value(members.key);
        const char *text = json_string_value(members.value) ?: "";
        if (strcmp(key, "verdict") == 0)
            result->verdict = verdict_find(text);
        if (strcmp(key, "message") == 0)
            snprintf(result->message.text, sizeof result->message.text, "%s", text);
    }
    TRY(more);
    if (result->verdict == VERDICT_COUNT)
        return fail(error, EPROTO, "it gave an unknown verdict: use one release on every machine");
    return 0;
}

void runner_ask(const char *socket_path, struct batch_task *task, const struct job *job,
                struct bytes *answer, struct result *result)
{
    struct error error = {""};
    bytes_free(answer);
    if (exchange(socket_path, task, job, answer, &error) < 0 ||
        read_answer(answer, result, &error) < 0) {
        fail_within(&error, 0, "the driver failed");
        scheduler_stop(task->scheduler, error.text);
        bytes_free(answer);
        result_fail(result, VERDICT_CANCELLED, "the batch was stopped");
    } else if (result->verdict == VERDICT_CANCELLED) {
        /* Not by this batch's user, who still needs a result. */
        bytes_free(answer);
        result_fail(result, VERDICT_ERROR, "the job was interrupted on its node");
    }
}

int runner_relabel(const struct bytes *answer, const struct result_label *label,
                   const struct error *message, struct sink sink)
{
    struct json_writer writer;
    json_writer_start(&writer, sink);
    json_write_open(&writer, NULL, '{');
    json_write(&writer, "line", json_integer((json_int_t)label->line));
    result_write_input_hash(&writer, label);
    json_write(&writer, "id", json_text(label->id, strlen(label->id)));
    CLEANUP(json_members_free)
    struct json_members members = {.text = answer->data, .size = answer->size};
    struct error unused;
    int more;
    while ((more = json_members_next(&members, &unused)) > 0) {
        const char *key = json_string_value(members.key);
        if (strcmp(key, "message") == 0)
            json_write(&writer, key, result_words(message));
        else if (strcmp(key, "line") != 0 && strcmp(key, "input_hash") != 0 &&
                 strcmp(key, "id") != 0 && strcmp(key, "meta") != 0)
            json_write_verbatim(&writer, key, members.value_text, members.value_size);
    }
    TRY(more);
    json_write_blob(&writer, "meta", label->meta);
    json_write_close(&writer, '}');
    json_write_newline(&writer);
    return json_writer_finish(&writer);
}
