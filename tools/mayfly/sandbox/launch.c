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

static json_t *make_request(const struct keeper_launch *launch, struct error *error)
{
    const struct record *record = launch->record;
    json_auto_t *request = record->is_paused ? json_pack("{si ss sI}", "version", RECORD_VERSION,
                                                         "resume", record->id.text, "lifetime_ns",
                                                         (json_int_t)record->timeouts.lifetime_ns)
                                             : record_to_json(record, error);
    if (!request && !record->is_paused)
        return NULL;
    json_t *more = json_pack("{so sI so* sb sb si}", "asked", limits_to_json(&launch->asked),
                             "max_cpu_time_ns", (json_int_t)launch->max_cpu_time_ns, "credentials",
                             launch->credentials ? credentials_to_json(launch->credentials) : NULL,
                             "cold", launch->cold, "shares_disk", launch->shares_disk, "owner_pid",
                             record->timeouts.ends_with_creator ? getpid() : 0);
    if (json_object_update_new(request, more) == 0 &&
        (!launch->credentials || json_object_get(request, "credentials")))
        return json_incref(request);
    fail(error, ENOMEM, "the host is out of memory");
    return NULL;
}

int launch_keeper(const struct keeper_launch *launch, struct sandbox_id *id, struct result *result)
{
    json_auto_t *request = make_request(launch, &result->message);
    if (!request)
        return result_blame(result, VERDICT_INVALID, -EINVAL);
    AUTO_CLOSE int keeper = start(launch, request, &result->message);
    TRY(result_blame(result, VERDICT_ERROR, keeper));
    struct wire_message answer;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    TRY(wire_await(keeper, launch->cancel_fd, &answer, &files, result));
    snprintf(id->text, sizeof id->text, "%s", answer.text);
    return 0;
}
