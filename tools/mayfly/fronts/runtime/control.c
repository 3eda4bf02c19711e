#include "mayfly/fronts/runtime/control.h"

#include <string.h>
#include <sys/socket.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

int control_ask(const struct container_state *state, enum owner_request request,
                struct error *error)
{
    const struct sockaddr_un address = state_socket(state);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    int stream = -1;
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        send(fd, &(uint8_t){request}, 1, MSG_NOSIGNAL) < 0 ||
        receive_with_fds(fd, error->text, sizeof error->text, &stream, 1) <= 0)
        return fail(error, ESRCH, "container not running: %s has stopped", state->id);
    return error->text[0] ? -EINVAL : MAX(stream, 0);
}

int control_listen(const struct container_state *state, struct error *error)
{
    const struct sockaddr_un address = state_socket(state);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return fail_errno(error, "cannot make the socket of the container %s", state->id);
    return take_fd(&fd);
}

int control_accept(int listener, enum owner_request *request)
{
    const struct timeval patience = {.tv_sec = 30};
    uint8_t number;
    AUTO_CLOSE int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0)
        return -errno;
    if (setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        recv(client, &number, 1, 0) != 1)
        return -EAGAIN;
    *request = number;
    return take_fd(&client);
}

void control_answer(int client, const struct error *failure, int stream)
{
    const char *text = failure ? failure->text : "";
    send_with_fds(client, text, strlen(text) + 1, &stream, stream >= 0);
}
