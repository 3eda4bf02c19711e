#include "guest/init/process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>

#include "guest/init/exec.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

/* More than usual, for fewer switches between a busy job and the agent. */
#define PIPE_SIZE (256 * 1024)

/* Opening /dev/stdout opens the pipe anew, which only its owner may do. gVisor cannot change that
 * owner afterwards. */
static int open_pipe_as(const struct user *user, int ends[2])
{
    TRY(user_borrow_file_rights(user));
    int status = pipe2(ends, O_CLOEXEC) < 0 ? -errno : 0;
    user_return_file_rights();
    return status;
}

static int open_pipe(struct process *process, const struct user *user, int stream)
{
    int ends[2];
    TRY(open_pipe_as(user, ends));
    int ours = process->ends[stream] = ends[stream == STDIN_FILENO];
    process->child_ends[stream] = ends[stream != STDIN_FILENO];
    fcntl(ours, F_SETPIPE_SZ, PIPE_SIZE);
    return fcntl(ours, F_SETFL, O_NONBLOCK) < 0 ? -errno : 0;
}

static int open_pipes(struct process *process, const struct user *user)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        TRY(open_pipe(process, user, stream));
    return 0;
}

int process_renew_stdin(struct process *process, const struct user *user)
{
    close_fd(&process->ends[STDIN_FILENO]);
    close_fd(&process->child_ends[STDIN_FILENO]);
    TRY(open_pipe(process, user, STDIN_FILENO));
    return take_fd(&process->child_ends[STDIN_FILENO]);
}

static int open_terminal(struct process *process, const struct user *user)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    AUTO_CLOSE int master = open("/dev/ptmx", flags | O_NONBLOCK);
    char name[32]; /* gVisor has no TIOCGPTPEER */
    if (master < 0 || unlockpt(master) < 0 || ptsname_r(master, name, sizeof name) != 0)
        return -errno;
    struct termios modes;
    AUTO_CLOSE int slave = open(name, flags);
    if (slave < 0 || fchown(slave, user->uid, (gid_t)-1) < 0 || tcgetattr(slave, &modes) < 0)
        return -errno;
    modes.c_iflag |= IUTF8;
    if (tcsetattr(slave, TCSANOW, &modes) < 0)
        return -errno;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if ((process->child_ends[stream] = fcntl(slave, F_DUPFD_CLOEXEC, 0)) < 0)
            return -errno;
    if ((process->ends[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    process->ends[STDOUT_FILENO] = take_fd(&master);
    return 0;
}

int process_open(struct process *process, unsigned hosted, const struct user *user,
                 const struct frame_window *window, struct error *error)
{
    *process = (struct process){
        .on_terminal = window != NULL, .ends = {-1, -1, -1}, .child_ends = {-1, -1, -1}};
    TRY(group_create(&process->group, hosted, error));
    process->is_open = true;

    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    process->exits = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    if (process->exits < 0 || (window ? open_terminal : open_pipes)(process, user) < 0) {
        int status = fail_errno(error, "cannot create the job's standard streams");
        process_close(process);
        return status;
    }
    if (window)
        process_resize(process, window);
    return 0;
}

int process_spawn(struct process *process, const struct job_command *command,
                  const struct user *user, const struct spawn_options *options, struct error *error)
{
    pid_t pid = group_fork(&process->group);
    if (pid < 0)
        return fail_errno(error, "cannot create the job's process");
    if (pid == 0)
        exec_command(process, command, user, options);
    process->pid = pid;
    process->ends_with_machine = options->ends_with_machine && !process->group.hosted;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        close_fd(&process->child_ends[stream]);
    return 0;
}

static void note_end(struct process *process, int wait_status, const struct rusage *used)
{
    process->wait_status = wait_status;
    process->peak_rss_bytes = (uint64_t)used->ru_maxrss * 1024;
    process->pid = 0;
}

/* Leaves a zombie, whose memory the kernel has yet to free. libc's waitid gives no usage. */
static void look_for_end(struct process *process)
{
    siginfo_t end = {0};
    struct rusage used = {0};
    if (syscall(SYS_waitid, P_PID, process->pid, &end, WEXITED | WNOHANG | WNOWAIT, &used) == 0 &&
        end.si_pid != 0)
        note_end(process, end.si_code == CLD_EXITED ? W_EXITCODE(end.si_status, 0) : end.si_status,
                 &used);
}

bool process_reap(struct process *process)
{
    struct signalfd_siginfo ignored;
    if (read(process->exits, &ignored, sizeof ignored) < 0 && errno != EAGAIN)
        return false;
    if (process->ends_with_machine && process->pid != 0)
        look_for_end(process);
    /* A job can give the session further children, with CLONE_PARENT. */
    while (process->pid != 0) {
        int status;
        struct rusage used = {0};
        pid_t ended = wait4(-1, &status, WNOHANG | __WALL, &used);
        if (ended <= 0)
            return false;
        if (ended == process->pid)
            note_end(process, status, &used);
    }
    return true;
}

void process_kill(struct process *process)
{
    group_kill(&process->group);
    /* With root, it may have left its cgroup. */
    if (process->pid != 0)
        kill(process->pid, SIGKILL);
}

void process_signal(const struct process *process, const struct frame_signal *signal)
{
    if (signal->to_all)
        cgroup_signal(&process->group.v2, (int)signal->number);
    else if (process->pid != 0)
        kill(process->pid, (int)signal->number);
}

void process_resize(const struct process *process, const struct frame_window *window)
{
    struct winsize size = {.ws_row = window->rows, .ws_col = window->columns};
    if (process->on_terminal)
        ioctl(process->ends[STDIN_FILENO], TIOCSWINSZ, &size);
}

void process_close(struct process *process)
{
    if (!process->is_open)
        return;
    if (process->pid != 0) {
        process_kill(process);
        waitpid(process->pid, NULL, 0);
    }
    while (process->ends_with_machine && waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    group_empty(&process->group);
    group_destroy(&process->group);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        close_fd(&process->ends[stream]);
        close_fd(&process->child_ends[stream]);
    }
    close_fd(&process->exits);
    *process = (struct process){0};
}
