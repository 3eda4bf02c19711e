#include "guest/init/crun.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define CRUN "/usr/bin/crun", "--root=/dev/shm/crun"
#define NAME "container"
#define FIRST_PID_FILE "/dev/shm/container.pid"

static _Noreturn void exec_crun(const char *const *words, const int streams[STREAM_COUNT])
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    write_small_file(AT_FDCWD, "/proc/self/oom_score_adj", "0");
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        dup2(streams[stream], stream);
    execve(words[0], (char *const *)words, (char *const[]){NULL});
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", words[0], strerror(errno));
    _exit(EXIT_FAILURE);
}

/* `complaints` reads its stderr, and never blocks. */
static int run_crun(const char *const *words, const int streams[STREAM_COUNT], int complaints,
                    struct error *error)
{
    int status = 0;
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): a fork is too dear */
    if (pid == 0)
        exec_crun(words, streams); /* NOLINT(clang-analyzer-unix.Vfork) */
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(error, "cannot run crun");
    if (status == 0)
        return 0;
    char text[512] = "";
    if (read(complaints, text, sizeof text - 1) <= 0)
        return fail(error, EINVAL,
                    "the process was killed as it was set up: is its memory enough?");
    return fail(error, EINVAL, "%.*s", (int)strcspn(text, "\n"), text);
}

static pid_t read_pid(const char *path)
{
    char text[16];
    return read_small_file(AT_FDCWD, path, text, sizeof text) > 0 ? (pid_t)strtol(text, NULL, 10)
                                                                  : 0;
}

static int listen_for_terminal(const struct sockaddr_un *address)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)address, sizeof *address) < 0 ||
        listen(fd, 1) < 0)
        return -errno;
    return take_fd(&fd);
}

/* The terminal is in the container's own /dev/pts, so crun has to make it. */
static int take_terminal(struct process *process, int listener, struct error *error)
{
    char name[64];
    int master = -1;
    AUTO_CLOSE int crun = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (receive_with_fds(crun, name, sizeof name, &master, 1) < 0 ||
        fcntl(master, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(error, "cannot take the container's terminal");
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        close_fd(&process->ends[stream]);
    process->ends[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0);
    process->ends[STDOUT_FILENO] = master;
    process->on_terminal = true;
    return 0;
}

int crun_spawn(struct process *process, const struct frame_container *request, const char *spec,
               struct error *error)
{
    bool creates = request->action == CONTAINER_CREATE;
    char pid_file[64] = FIRST_PID_FILE;
    struct sockaddr_un console = {.sun_family = AF_UNIX};
    snprintf(console.sun_path, sizeof console.sun_path, "%s.console", spec);
    if (!creates)
        snprintf(pid_file, sizeof pid_file, "%s.pid", spec);
    const char *words[12] = {CRUN,
                             creates ? "create" : "exec",
                             creates ? "--bundle=/" : "--detach",
                             creates ? "--config" : "--process",
                             spec,
                             "--pid-file",
                             pid_file,
                             request->on_terminal ? "--console-socket" : NAME,
                             request->on_terminal ? console.sun_path : NULL,
                             NAME};
    AUTO_CLOSE int listener = request->on_terminal ? listen_for_terminal(&console) : -1;
    /* crun exits at once, and leaves its child to this session. */
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    int status = run_crun(words, process->child_ends, process->ends[STDERR_FILENO], error);
    process->pid = read_pid(pid_file);
    if (!creates)
        unlink(pid_file);
    if (listener >= 0)
        unlink(console.sun_path);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        close_fd(&process->child_ends[stream]);
    TRY(status);
    if (creates)
        TRY(cgroup_adopt(&process->group.v2, CGROUP_ROOT CONTAINER_CGROUP, error));
    return request->on_terminal ? take_terminal(process, listener, error) : 0;
}

int crun_start(struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "cannot run crun");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    return run_crun((const char *[]){CRUN, "start", NAME, NULL},
                    (int[]){STDIN_FILENO, theirs, theirs}, ours, error);
}

int crun_join_network(struct error *error)
{
    AUTO_CLOSE int first = pidfd_open(read_pid(FIRST_PID_FILE), 0);
    if (first < 0 || setns(first, CLONE_NEWNET) < 0)
        return fail_errno(error, "cannot join the container's network");
    return 0;
}
