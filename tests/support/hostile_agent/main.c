/* Serves the host honestly up to START, so that templates and cold boots work as usual. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "tests/support/hostile_agent/misdeeds.h"
#include "vmm/base/cleanup.h"

static void wait_for(const struct channel *host, short events)
{
    poll(&(struct pollfd){.fd = host->fd, .events = events}, 1, -1);
}

void host_receive(struct channel *host, struct frame *frame)
{
    while (channel_next(host, frame) != 1) {
        wait_for(host, POLLIN);
        ssize_t received = channel_receive(host);
        if (received <= 0 && received != -EAGAIN)
            _exit(0);
    }
}

void host_flush(struct channel *host)
{
    while (channel_unsent(host) > 0) {
        wait_for(host, POLLOUT);
        if (channel_send(host) < 0)
            _exit(0);
    }
}

void host_send(struct channel *host, enum frame_type type, const void *payload, size_t size)
{
    if (channel_queue(host, type, payload, size) < 0)
        _exit(1);
    host_flush(host);
}

static void serve(struct channel *host)
{
    static char arguments[2][FRAME_MAX_PAYLOAD];
    size_t count = 0;
    for (;;) {
        struct frame frame;
        host_receive(host, &frame);
        switch (frame.type) {
        case FRAME_ARG:
            if (count < ARRAY_LENGTH(arguments))
                frame_read_text(&frame, 0, arguments[count++], sizeof arguments[0]);
            break;
        case FRAME_PREPARE:
        case FRAME_SYNC:
            host_send(host, FRAME_DONE, NULL, 0);
            count = 0;
            break;
        case FRAME_HOLD:
        case FRAME_PING:
            host_send(host, FRAME_DONE, &(struct frame_version){PROTOCOL_VERSION},
                      sizeof(struct frame_version));
            break;
        case FRAME_PROCESSES:
        case FRAME_FOLLOW:
        case FRAME_FILE:
        case FRAME_CONTEXTS:
            lie_about_sandbox(host, &frame);
            return;
        case FRAME_START:
            misdeed_commit(host, arguments[0], count > 1 ? arguments[1] : "");
            return;
        default:
            break;
        }
    }
}

int main(void)
{
    if (getpid() != 1) {
        fputs("hostile-agent: this runs only as the first process of a test's guest\n", stderr);
        return 1;
    }
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = AGENT_PORT};
    int listener = socket(AF_VSOCK, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0) {
        perror("hostile-agent: cannot listen");
        return 1;
    }
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    for (;;) {
        struct channel host = {.fd = accept(listener, NULL, NULL)};
        if (host.fd >= 0 && fork() == 0) {
            serve(&host);
            _exit(0);
        }
        channel_close(&host);
    }
}
