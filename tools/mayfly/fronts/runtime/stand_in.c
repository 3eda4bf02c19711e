#include "mayfly/fronts/runtime/stand_in.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "mayfly/fronts/runtime/console.h"
#include "mayfly/fronts/runtime/runtime.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* It carries any other in its value, with this bit for all processes. */
#define CARRIER_SIGNAL SIGRTMAX
#define TO_ALL 0x100

#define KILLED (128 + SIGKILL)

const struct setting stand_in_settings[] = {
    {"console-socket", 0, NULL, "PATH", "send the terminal's master to this socket", set_text,
     offsetof(struct stand_in_options, console_socket)},
    {"pid-file", 0, NULL, "FILE", "write the pid of the process that stands in on the host",
     set_text, offsetof(struct stand_in_options, pid_file)},
    {"detach", 'd', NULL, NULL, "do not wait for the process", set_flag,
     offsetof(struct stand_in_options, detach)},
    {"preserve-fds", 0, NULL, "N", NULL, set_no_descriptors, 0},
    {"no-pivot", 0, NULL, NULL, NULL, set_ignored, 0},
    {"no-new-keyring", 0, NULL, NULL, NULL, set_ignored, 0},
    {0},
};

/* A message on `talk` is a terminated text, which is empty for a success. */
static void tell(int talk, const struct error *failure)
{
    const char *text = failure ? failure->text : "";
    send(talk, text, strlen(text) + 1, MSG_NOSIGNAL);
}

static int hear(int talk, struct error *error)
{
    if (TEMP_FAILURE_RETRY(recv(talk, error->text, sizeof error->text, 0)) <= 0)
        return fail(error, ESRCH, "the container's process on the host was killed");
    return error->text[0] ? -EINVAL : 0;
}

static int watch_all_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    return signalfd(-1, &all, SFD_CLOEXEC);
}

/* Returns false for a signal that is about this process, and not meant for the guest's. */
static bool take_signal(int signals, struct frame_signal *signal)
{
    struct signalfd_siginfo received;
    if (read(signals, &received, sizeof received) != sizeof received)
        return false;
    *signal = (struct frame_signal){.number = received.ssi_signo};
    if (received.ssi_code == SI_QUEUE && (int)received.ssi_signo == CARRIER_SIGNAL)
        *signal = (struct frame_signal){received.ssi_int & (TO_ALL - 1), received.ssi_int & TO_ALL};
    return received.ssi_code <= 0 || (signal->number != SIGCHLD && signal->number != SIGWINCH);
}

/* Returns the exit code. Closing `life` tells the owner to kill the process. */
static int relay(int signals, int owner, int life, int leash)
{
    struct pollfd watched[] = {{signals, POLLIN, 0}, {leash, POLLIN, 0}, {owner, POLLIN, 0}};
    for (unsigned char byte; TEMP_FAILURE_RETRY(poll(watched, ARRAY_LENGTH(watched), -1)) > 0;) {
        struct frame_signal signal;
        if (watched[0].revents && take_signal(signals, &signal)) {
            if (signal.number == SIGKILL)
                close_fd(&life);
            else
                send(owner, &signal, sizeof signal, MSG_DONTWAIT | MSG_NOSIGNAL);
        }
        if (watched[1].revents && read(take_fd(&watched[1].fd), &byte, 1) != 1)
            close_fd(&life);
        /* An owner that leaves a signal unread resets the socket, which one read reports. */
        ssize_t size = watched[2].revents ? read(owner, &byte, 1) : -1;
        if (size >= 0)
            return size ? byte : KILLED;
    }
    return KILLED;
}

static int enter_network(const char *path, struct error *error)
{
    if (!path[0])
        return unshare(CLONE_NEWNET) < 0
                   ? fail_errno(error,
                                "cannot make a network namespace (run as root, or under podman)")
                   : 0;
    struct stat theirs, own;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &theirs) < 0 || stat("/proc/self/ns/net", &own) < 0 ||
        setns(fd, CLONE_NEWNET) < 0)
        return fail_errno(error, "cannot enter the network namespace %s", path);
    if (theirs.st_ino == own.st_ino)
        return fail(error, ENOTSUP, "a VM cannot share the host's network namespace, %s", path);
    return 0;
}

static int take_streams(const struct stand_in_request *request, int console, struct error *error)
{
    if (request->options->detach || console >= 0)
        setsid();
    for (int stream = STDIN_FILENO; console >= 0 && stream <= STDERR_FILENO; stream++)
        if (dup2(console, stream) < 0 || ioctl(console, TIOCSCTTY, 0) < 0)
            return fail_errno(error, "cannot take the terminal");
    return 0;
}

static _Noreturn void be_owner(const struct stand_in_request *request, struct stand_in_owner *owner)
{
    if (request->alive)
        close_fd(request->alive);
    if (hear(owner->caller, &(struct error){0}) == 0)
        request->own(owner, request->context);
    exit(EXIT_SUCCESS);
}

static int be_stand_in(const struct stand_in_request *request, struct stand_in ends, int console,
                       struct error *error)
{
    int signals = watch_all_signals(), pair[2], life[2];
    TRY(take_streams(request, console, error));
    close_fd(&console);
    if (request->network)
        TRY(enter_network(request->network, error));
    if (signals < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ||
        pipe2(life, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot start the container's owner");
    struct stand_in_owner owner = {getpid(), ends.talk, pair[1], life[0]};
    pid_t child = fork();
    if (child < 0)
        return fail_errno(error, "cannot start the container's owner");
    close(pair[child != 0]);
    close(life[child == 0]);
    if (child == 0) {
        close(signals);
        be_owner(request, &owner);
    }
    if (request->view)
        TRY(view_enter(request->view, error));
    tell(ends.talk, NULL);
    close(ends.talk);
    _exit(relay(signals, pair[0], life[1], ends.leash));
}

int stand_in_start(struct stand_in *stand_in, const struct stand_in_request *request,
                   struct error *error)
{
    const struct stand_in_options *options = request->options;
    bool on_terminal = json_is_true(json_object_get(request->process, "terminal"));
    if (options->console_socket ? !on_terminal : on_terminal && options->detach)
        return fail(
            error, EINVAL,
            "--console-socket is for a process with a terminal, which needs it if detached");
    AUTO_CLOSE int console = -1;
    if (options->console_socket)
        TRY(console = console_offer(options->console_socket,
                                    json_object_get(request->process, "consoleSize"), error));
    int talk[2], leash[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, talk) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, leash) < 0)
        return fail_errno(error, "cannot start the container's process");
    *stand_in = (struct stand_in){fork(), talk[0], leash[0]};
    if (stand_in->pid == 0) {
        stand_in_close(stand_in);
        be_stand_in(request, (struct stand_in){0, talk[1], leash[1]}, console, error);
        tell(talk[1], error);
        _exit(EXIT_FAILURE);
    }
    close(talk[1]);
    close(leash[1]);
    if (request->alive)
        close_fd(request->alive);
    return stand_in->pid < 0 ? fail_errno(error, "cannot start the container's process")
                             : hear(stand_in->talk, error);
}

int stand_in_launch(struct stand_in *stand_in, const struct stand_in_options *options,
                    struct error *error)
{
    tell(stand_in->talk, NULL);
    TRY(hear(stand_in->talk, error));
    if (!options->pid_file)
        return 0;
    struct path draft;
    TRY(path_format(&draft, error, "%s.partial", options->pid_file));
    AUTO_CLOSE int fd =
        open(draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd < 0 || dprintf(fd, "%d", stand_in->pid) < 0 || rename(draft.text, options->pid_file) < 0)
        return fail_errno(error, "cannot write the --pid-file %s", options->pid_file);
    return 0;
}

void stand_in_release(struct stand_in *stand_in)
{
    send(stand_in->leash, "", 1, MSG_NOSIGNAL);
    stand_in->pid = 0;
}

int stand_in_wait(struct stand_in *stand_in)
{
    AUTO_CLOSE int signals = watch_all_signals();
    int status = 0;
    while (waitpid(stand_in->pid, &status, WNOHANG) == 0) {
        struct signalfd_siginfo received;
        /* What a terminal sends reaches the stand-in by itself. */
        if (read(signals, &received, sizeof received) > 0 && received.ssi_code <= 0)
            kill(stand_in->pid, (int)received.ssi_signo);
    }
    stand_in->pid = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void stand_in_close(struct stand_in *stand_in)
{
    close_fd(&stand_in->talk);
    close_fd(&stand_in->leash);
    if (stand_in->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(stand_in->pid, NULL, 0));
    stand_in->pid = 0;
}

int stand_in_signal(int pidfd, struct frame_signal signal)
{
    siginfo_t carrier = {.si_signo = CARRIER_SIGNAL, .si_code = SI_QUEUE};
    carrier.si_int = (int)signal.number | (signal.to_all ? TO_ALL : 0);
    return pidfd_send_signal(pidfd, CARRIER_SIGNAL, &carrier, 0) < 0 ? -errno : 0;
}

void stand_in_report(struct stand_in_owner *owner, const struct error *failure)
{
    tell(owner->caller, failure);
    close_fd(&owner->caller);
}

void stand_in_exit(struct stand_in_owner *owner, int code)
{
    /* An engine waits for the streams to end too, and the owner has yet to see the VM taken apart.
     */
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(null, stream);
    send(owner->signal_fd, &(unsigned char){(unsigned char)code}, 1, MSG_NOSIGNAL);
}
