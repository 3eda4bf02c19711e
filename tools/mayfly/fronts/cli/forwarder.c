#include "mayfly/fronts/cli/forwarder.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "vmm/base/cleanup.h"

static int pass_size(const struct job *job, uint32_t pid, struct terminal *terminal,
                     const struct job_front *front, struct result *result)
{
    struct winsize size = terminal_size(terminal);
    const struct process_order order = {
        .control = {pid, PROCESS_RESIZE, .window = {size.ws_row, size.ws_col}}};
    return process_tell(job, &order, front, result);
}

int forward_stdin(const struct job *job, uint32_t pid, struct terminal *terminal,
                  const struct job_front *front, struct result *result)
{
    if (terminal)
        TRY(pass_size(job, pid, terminal, front, result));
    for (;;) {
        struct pollfd watched[] = {{.fd = front->cancel_fd, .events = POLLIN},
                                   {.fd = terminal ? terminal->resize_fd : -1, .events = POLLIN},
                                   {.fd = STDIN_FILENO, .events = POLLIN}};
        poll(watched, ARRAY_LENGTH(watched), -1);
        if (watched[0].revents)
            return result_fail(result, VERDICT_CANCELLED, "cancelled before the end of stdin");
        if (terminal && watched[1].revents)
            TRY(pass_size(job, pid, terminal, front, result));
        if (!watched[2].revents)
            continue;

        char piece[FRAME_MAX_PAYLOAD];
        ssize_t size = read(STDIN_FILENO, piece, sizeof piece);
        if (size <= 0)
            return size == 0 ? 0 : fail_errno(&result->message, "cannot read stdin");
        const struct process_order order = {.control = {pid, .action = PROCESS_WRITE},
                                            &(struct bytes){.data = piece, .size = (size_t)size}};
        TRY(process_tell(job, &order, front, result));
    }
}

/* A process that takes no more input is no failure: its follower tells how it ends. */
static void *run(void *context)
{
    struct forwarder *self = context;
    struct terminal *terminal = self->terminal.is_open ? &self->terminal : NULL;
    struct result unheeded = {0};
    const struct process_order closing = {.control = {self->pid, .action = PROCESS_CLOSE_STDIN}};
    if (forward_stdin(self->job, self->pid, terminal, &self->front, &unheeded) == 0 && !terminal)
        process_tell(self->job, &closing, &self->front, &unheeded);
    return NULL;
}

int forwarder_start(struct forwarder *forwarder, const struct job *job,
                    const struct frame_process *process, const struct job_front *front,
                    struct error *error)
{
    *forwarder = (struct forwarder){.job = job, .pid = process->pid, .front = *front};
    if ((process->flags & PROCESS_ON_TERMINAL) && isatty(STDIN_FILENO)) {
        terminal_open(&forwarder->terminal, STDIN_FILENO);
        terminal_make_raw(&forwarder->terminal);
    }
    if ((forwarder->front.cancel_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (errno = pthread_create(&forwarder->thread, NULL, run, forwarder)) != 0)
        return fail_errno(error, "cannot pass stdin on");
    forwarder->is_running = true;
    return 0;
}

void forwarder_stop(struct forwarder *forwarder)
{
    if (forwarder->is_running) {
        eventfd_write(forwarder->front.cancel_fd, 1);
        pthread_join(forwarder->thread, NULL);
        close_fd(&forwarder->front.cancel_fd);
    }
    terminal_close(&forwarder->terminal);
}
