#include "vmm/jail/jail.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"
#include "vmm/jail/isolation.h"

#define MAX_OPEN_FILES 2048
#define MAX_THREADS 128
/* Private memory beside the guest's: mostly thread stacks that are never touched. */
#define DATA_HEADROOM GIB
#define MAX_LOCKED_BYTES (8 * MIB)

/* The lowest descriptor from `first` up that is to be kept, or INT_MAX. */
static int next_kept(const struct jail_config *config, int first)
{
    int next = config->control_fd >= first ? config->control_fd : INT_MAX;
    for (size_t i = 0; i < config->keep_count; i++)
        if (config->keep_fds[i] >= first)
            next = MIN(next, config->keep_fds[i]);
    return next;
}

static int close_strays(const struct jail_config *config, struct error *error)
{
    for (int last = STDERR_FILENO; last != INT_MAX;) {
        int next = next_kept(config, last + 1);
        if (next > last + 1 && close_range(last + 1, next - 1, 0) < 0)
            return fail_errno(error, "cannot close stray descriptors (Linux 5.14 is needed)");
        last = next;
    }
    /* Standard input and output are plugged, so that no later descriptor takes their numbers. */
    int plug = open("/dev/null", O_RDWR);
    if (plug < 0)
        return fail_errno(error, "cannot open /dev/null");
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
        if (next_kept(config, fd) != fd)
            dup2(plug, fd);
    if (plug > STDERR_FILENO)
        close(plug);
    return 0;
}

/* clearenv alone would leave the text on the stack, for a guest that takes the monitor over. */
static void wipe_environment(void)
{
    for (char **entry = environ; entry && *entry; entry++)
        explicit_bzero(*entry, strlen(*entry));
    clearenv();
}

static int limit(int resource, rlim_t max, struct error *error)
{
    struct rlimit range;
    if (getrlimit(resource, &range) == 0) {
        range.rlim_cur = range.rlim_max = MIN(range.rlim_max, max);
        if (setrlimit(resource, &range) == 0)
            return 0;
    }
    return fail_errno(error, "cannot set the monitor's resource limits");
}

static int limit_resources(uint64_t memory_bytes, bool own_user_namespace, struct error *error)
{
    TRY(limit(RLIMIT_CORE, 0, error));
    TRY(limit(RLIMIT_NOFILE, MAX_OPEN_FILES, error));
    TRY(limit(RLIMIT_MEMLOCK, MAX_LOCKED_BYTES, error));
    if (memory_bytes > 0)
        TRY(limit(RLIMIT_DATA, memory_bytes + DATA_HEADROOM, error));
    /* Outside a user namespace this would count all the other processes of the user. */
    return own_user_namespace ? limit(RLIMIT_NPROC, MAX_THREADS, error) : 0;
}

static void exit_if_orphaned(int control_fd)
{
    int saved = errno;
    struct pollfd owner = {.fd = control_fd};
    if (poll(&owner, 1, 0) > 0 && (owner.revents & POLLHUP))
        _exit(EXIT_SUCCESS);
    errno = saved;
}

/* Requests raise the signal too, and two can merge into one, so its code proves nothing. */
static void on_control_event(int signal, siginfo_t *event, void *context)
{
    (void)signal, (void)context;
    if (event->si_code > 0)
        exit_if_orphaned(event->si_fd);
}

static int watch_owner(int control_fd, struct error *error)
{
    struct sigaction action = {.sa_sigaction = on_control_event,
                               .sa_flags = SA_SIGINFO | SA_RESTART};
    struct f_owner_ex this_thread = {F_OWNER_TID, gettid()};
    sigset_t io;
    sigemptyset(&io);
    sigaddset(&io, SIGIO);
    int flags = fcntl(control_fd, F_GETFL);
    if (flags < 0 || sigaction(SIGIO, &action, NULL) < 0 ||
        sigprocmask(SIG_UNBLOCK, &io, NULL) < 0 ||
        fcntl(control_fd, F_SETOWN_EX, &this_thread) < 0 ||
        fcntl(control_fd, F_SETSIG, SIGIO) < 0 || fcntl(control_fd, F_SETFL, flags | O_ASYNC) < 0)
        return fail_errno(error, "cannot watch the control socket");
    exit_if_orphaned(control_fd);
    return 0;
}

int jail_enter(const struct jail_config *config, struct error *error)
{
    TRY(close_strays(config, error));
    wipe_environment();
    /* Setting up a second arena, as malloc does when the first runs out, takes forbidden calls. */
    mallopt(M_ARENA_MAX, 1);

    bool has_owner = config->control_fd >= 0;
    struct isolation_steps isolation;
    isolation_enter(&isolation, has_owner && getpid() == 1);
    for (enum isolation_step step = 0; step < ISOLATE_STEP_COUNT; step++) {
        int status = isolation.status[step];
        if (status < 0 && !isolation_may_skip(step, status))
            return fail(error, -status, "cannot jail the monitor: %s: %s",
                        isolation_step_name(step), strerror(-status));
    }

    /* Keeps the guest's memory from debuggers, and from crash reporters, which ignore RLIMIT_CORE.
     */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot turn off the monitor's core dumps");
    TRY(limit_resources(config->memory_bytes, isolation.status[ISOLATE_USER_NAMESPACE] == 0,
                        error));
    return has_owner ? watch_owner(config->control_fd, error) : 0;
}
