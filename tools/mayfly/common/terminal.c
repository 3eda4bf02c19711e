#include "mayfly/common/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "vmm/base/cleanup.h"

void terminal_open(struct terminal *terminal, int fd)
{
    sigset_t resized;
    sigemptyset(&resized);
    sigaddset(&resized, SIGWINCH);
    sigprocmask(SIG_BLOCK, &resized, NULL);
    *terminal = (struct terminal){
        .is_open = true,
        .fd = fd,
        .resize_fd = signalfd(-1, &resized, SFD_CLOEXEC | SFD_NONBLOCK),
        .guard_fd = -1,
    };
}

struct winsize terminal_size(struct terminal *terminal)
{
    struct signalfd_siginfo notice;
    while (read(terminal->resize_fd, &notice, sizeof notice) > 0)
        continue;
    struct winsize size;
    bool known =
        ioctl(terminal->fd, TIOCGWINSZ, &size) == 0 || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
    return known && size.ws_row > 0 ? size : (struct winsize){.ws_row = 24, .ws_col = 80};
}

static _Noreturn void stand_guard(const struct terminal *terminal, const struct termios *raw,
                                  int owner_fd)
{
    /* Any other descriptor might be what keeps a sandbox alive. */
    if (dup2(terminal->fd, STDIN_FILENO) < 0 || dup2(owner_fd, STDOUT_FILENO) < 0)
        _exit(EXIT_FAILURE);
    close_range(STDERR_FILENO, ~0U, 0);
    setsid();
    char nothing;
    TEMP_FAILURE_RETRY(read(STDOUT_FILENO, &nothing, 1));
    /* A shell may have taken the terminal back and set it as it likes. */
    struct termios now;
    if (tcgetattr(STDIN_FILENO, &now) == 0 && now.c_lflag == raw->c_lflag &&
        now.c_oflag == raw->c_oflag)
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal->saved);
    _exit(EXIT_SUCCESS);
}

void terminal_make_raw(struct terminal *terminal)
{
    if (terminal->is_raw || tcgetattr(terminal->fd, &terminal->saved) < 0)
        return;
    struct termios raw = terminal->saved;
    cfmakeraw(&raw);
    if (raw.c_lflag == terminal->saved.c_lflag && raw.c_oflag == terminal->saved.c_oflag &&
        raw.c_iflag == terminal->saved.c_iflag)
        return;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) == 0) {
        terminal->guard = fork();
        if (terminal->guard == 0)
            stand_guard(terminal, &raw, ends[0]);
        close(ends[0]);
        terminal->guard_fd = ends[1];
    }
    terminal->is_raw = tcsetattr(terminal->fd, TCSANOW, &raw) == 0;
}

void terminal_close(struct terminal *terminal)
{
    if (!terminal->is_open)
        return;
    if (terminal->is_raw)
        tcsetattr(terminal->fd, TCSANOW, &terminal->saved);
    if (terminal->guard > 0) {
        kill(terminal->guard, SIGKILL);
        waitpid(terminal->guard, NULL, 0);
    }
    close_fd(&terminal->guard_fd);
    close_fd(&terminal->resize_fd);
    *terminal = (struct terminal){0};
}
