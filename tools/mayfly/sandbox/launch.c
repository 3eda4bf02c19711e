#include "mayfly/sandbox/launch.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "mayfly/common/json.h"
#include "mayfly/common/program.h"
#include "vmm/base/io.h"

/* The process that is started leaves the keeper behind, and exits. */
static int spawn(const char *program, int socket)
{
    pid_t pid;
    TRY(program_start_on_socket(program, socket, 0, &pid));
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return 0;
}

/* Returns the connection. The request is queued before the keeper exists. */
static int start(const struct keeper_launch *launch, const json_t *request, struct error *error)
{
    struct path program;
    TRY(path_format(&program, error, "%s/" KEEPER_PROGRAM, launch->places->library.text));
    int pair[2];
    AUTO_CLOSE int file = memfd_create("mayfly-launch", MFD_CLOEXEC);
    if (file < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot start the sandbox's keeper");
    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    CLEANUP(bytes_free) struct bytes text = {0};
    int status = json_append(&text, request);
    status = status ?: write_all(file, text.data, text.size);
    status = status ?: wire_send(ours, WIRE_LAUNCH, NULL, file);
    status = status ?: wire_send_frozen(ours, WIRE_ORIGIN, launch->from);
    status = status ?: spawn(program.text, theirs);
    if (status < 0)
        return fail(error, EIO, "cannot start %s: %s", program.text, strerror(-status));
    return take_fd(&ours);
}

int launch_keeper(const struct keeper_launch *launch, struct sandbox_id *id, struct result *result)
{
    json_auto_t *request = record_to_json(launch->record, &result->message);
    if (!request)
        return result_blame(result, VERDICT_INVALID, -EINVAL);
    if (json_object_set_new(request, "asked", limits_to_json(&launch->asked)) < 0 ||
        json_object_set_new(request, "max_cpu_time_ns", json_integer(launch->max_cpu_time_ns)) <
            0 ||
        json_object_set_new(request, "credentials", credentials_to_json(launch->credentials)) < 0 ||
        json_object_set_new(request, "cold", json_boolean(launch->cold)) < 0 ||
        json_object_set_new(request, "shares_disk", json_boolean(launch->shares_disk)) < 0)
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    if (launch->record->timeouts.ends_with_creator &&
        json_object_set_new(request, "owner", json_integer(getpid())) < 0)
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    AUTO_CLOSE int keeper = start(launch, request, &result->message);
    TRY(result_blame(result, VERDICT_ERROR, keeper));
    struct wire_message answer;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    TRY(wire_await(keeper, launch->cancel_fd, &answer, &files, result));
    snprintf(id->text, sizeof id->text, "%s", answer.text);
    return 0;
}
