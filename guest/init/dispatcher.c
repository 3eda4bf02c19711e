#include "guest/init/dispatcher.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "guest/init/session.h"
#include "guest/init/stand_ins.h"
#include "vmm/base/cleanup.h"

static int watch(int events, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    return epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) < 0 && errno != EEXIST ? -errno : 0;
}

int dispatcher_resume(const struct dispatcher *dispatcher)
{
    return watch(dispatcher->events, dispatcher->machine->listener);
}

int dispatcher_suspend(const struct dispatcher *dispatcher)
{
    int status = epoll_ctl(dispatcher->events, EPOLL_CTL_DEL, dispatcher->machine->listener, NULL);
    return status < 0 && errno != ENOENT ? -errno : 0;
}

/* If the fork fails, the host sees its stream close. False once no more streams can come. */
static bool start_session(const struct dispatcher *dispatcher, int signals)
{
    AUTO_CLOSE int stream = machine_accept(dispatcher->machine);
    if (stream < 0 || fork() != 0)
        return stream != -ESHUTDOWN;
    close(signals);
    registry_leave();
    session_serve(dispatcher, stream);
    _exit(EXIT_SUCCESS);
}

static void reap(const struct dispatcher *dispatcher)
{
    int status;
    bool killed = false;
    while (waitpid(-1, &status, WNOHANG) > 0)
        killed |= WIFSIGNALED(status);
    /* It may have been a session on standby, and then nobody would accept streams. */
    if (killed)
        dispatcher_resume(dispatcher);
}

static int open_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGUSR1); /* halt */
    sigaddset(&set, SIGUSR2); /* poweroff */
    sigaddset(&set, SIGTERM); /* reboot */
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

int dispatcher_run(const struct guest_machine *machine, struct error *error)
{
    AUTO_CLOSE int signals = open_signals();
    AUTO_CLOSE int events = epoll_create1(EPOLL_CLOEXEC);
    AUTO_CLOSE int names = stand_ins_create();
    struct dispatcher dispatcher = {.machine = machine, .events = events, .names_fd = names};
    if (signals < 0 || events < 0 || names < 0 || watch(events, signals) < 0 ||
        dispatcher_resume(&dispatcher) < 0 || mailbox_open(dispatcher.registry.ends) < 0 ||
        watch(events, dispatcher.registry.ends[0]) < 0)
        return fail_errno(error, "cannot watch for streams and signals");

    for (;;) {
        struct epoll_event event;
        struct signalfd_siginfo received;
        if (TEMP_FAILURE_RETRY(epoll_wait(events, &event, 1, -1)) < 0)
            return fail_errno(error, "cannot wait for streams and signals");
        if (event.data.fd == dispatcher.registry.ends[0]) {
            registry_serve(&dispatcher.registry);
        } else if (event.data.fd != signals) {
            if (!start_session(&dispatcher, signals))
                return 0;
        } else if (read(signals, &received, sizeof received) > 0) {
            if (received.ssi_signo != SIGCHLD)
                return 0;
            reap(&dispatcher);
        }
    }
}
