#include "mayfly/sandbox/wire.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "vmm/base/io.h"

_Static_assert(FROZEN_PARTS <= MAX_PASSED_FDS, "a frozen sandbox fits one message");

int wire_send(int socket, enum wire_type type, const char *text, int fd)
{
    struct wire_message message = {.version = WIRE_VERSION, .type = type};
    snprintf(message.text, sizeof message.text, "%s", text ?: "");
    return send_with_fds(socket, &message, sizeof message, &fd, fd >= 0);
}

int wire_send_frozen(int socket, enum wire_type type, const struct frozen *frozen)
{
    struct wire_message message = {
        .version = WIRE_VERSION, .type = type, .machine_bytes = frozen->machine_bytes};
    return send_with_fds(socket, &message, sizeof message, frozen->fds,
                         frozen->fds[FROZEN_STATE] >= 0 ? FROZEN_PARTS : 0);
}

int wire_send_failure(int socket, int status, const struct result *result)
{
    struct wire_message message = {.version = WIRE_VERSION,
                                   .type = WIRE_FAILURE,
                                   .verdict = result->verdict,
                                   .code = (uint32_t)-status};
    snprintf(message.text, sizeof message.text, "%s", result->message.text);
    return send_with_fds(socket, &message, sizeof message, NULL, 0);
}

int wire_receive(int socket, struct wire_message *message, struct frozen *files)
{
    *message = (struct wire_message){0};
    ssize_t size = receive_with_fds(socket, message, sizeof *message, files->fds, FROZEN_PARTS);
    /* A peer that left a request unread causes one reset, ahead of what it sent. */
    if (size == -ECONNRESET)
        size = receive_with_fds(socket, message, sizeof *message, files->fds, FROZEN_PARTS);
    message->text[sizeof message->text - 1] = '\0';
    files->machine_bytes = message->machine_bytes;
    return size > 0 ? 0 : size == 0 ? -EPIPE : (int)size;
}

int wire_ask(const struct places *places, const struct sandbox_id *id, enum wire_type type,
             const char *text, int fd, struct result *result)
{
    AUTO_CLOSE int folder = places_open_state(places, SANDBOX_FOLDER, &result->message);
    TRY(result_blame(result, VERDICT_ERROR, folder));
    struct sockaddr_un address = record_socket_address(folder, id);
    AUTO_CLOSE int keeper = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    int status = keeper < 0 || connect(keeper, (struct sockaddr *)&address, sizeof address) < 0
                     ? -errno
                     : wire_send(keeper, type, text, fd);
    if (status == -ENOENT || status == -ECONNREFUSED || status == -EPIPE || status == -ECONNRESET)
        return result_blame(result, VERDICT_INVALID,
                            fail(&result->message, ENOENT, "sandbox %s has just ended", id->text));
    if (status < 0)
        return result_fail(result, VERDICT_ERROR, "cannot reach sandbox %s: %s", id->text,
                           strerror(-status));
    return take_fd(&keeper);
}

int wire_await(int socket, int cancel_fd, struct wire_message *answer, struct frozen *files,
               struct result *result)
{
    struct pollfd fds[] = {{.fd = socket, .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}};
    TEMP_FAILURE_RETRY(poll(fds, ARRAY_LENGTH(fds), -1));
    if (!fds[0].revents)
        return result_fail(result, VERDICT_CANCELLED, "cancelled while waiting for the sandbox");
    if (wire_receive(socket, answer, files) < 0)
        return result_fail(result, VERDICT_ERROR, "the sandbox is gone: its keeper has ended");
    if (answer->type == WIRE_ANSWER)
        return 0;
    bool is_failure = answer->verdict > VERDICT_FAILED && answer->verdict < VERDICT_COUNT;
    result_fail(result, is_failure ? answer->verdict : VERDICT_ERROR, "%s", answer->text);
    return -(int)MIN(MAX(answer->code, 1), 4095);
}

int wire_call(const struct places *places, const struct sandbox_id *id, enum wire_type type,
              const char *text, int cancel_fd, struct result *result)
{
    AUTO_CLOSE int keeper = wire_ask(places, id, type, text, -1, result);
    TRY(keeper);
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    TRY(wire_await(keeper, cancel_fd, &(struct wire_message){0}, &files, result));
    return take_fd(&keeper);
}
