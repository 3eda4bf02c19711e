#include "mayfly/command/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

int signals_watch(struct error *error)
{
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) < 0 || hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, NULL);

    /* Each of these would stop or end the process, and with it the job's deadline or its result. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTIN, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    int fd = signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? fail_errno(error, "cannot watch for signals") : fd;
}

int signals_take(int fd)
{
    struct signalfd_siginfo arrived;
    return read(fd, &arrived, sizeof arrived) == sizeof arrived ? (int)arrived.ssi_signo : 0;
}
