/* The owner's half of control.h. Nothing that the monitor sends is trusted. */
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "vmm/api/cgroup.h"
#include "vmm/api/control.h"
#include "vmm/api/monitor.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define SNAPSHOT_TIMEOUT_MINUTES 10
#define LIST_TIMEOUT_MINUTES 2
/* From the closing of a dying monitor's socket to its exit status. */
#define EXIT_TIMEOUT_MS 5000
#define MAX_ERRNO 4095

/* A negative timeout never ends. */
static bool wait_readable(int fd, int timeout_ms)
{
    int64_t deadline = monotonic_ns() + timeout_ms * NS_PER_MS;
    struct pollfd watch = {.fd = fd, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&watch, 1, timeout_ms < 0 ? -1 : poll_timeout_until(deadline))) >
           0;
}

/* Reads the next report and leaves it queued, so that the last one can be asked for again. Gives
 * -ETIMEDOUT, -EPIPE if the monitor has gone without one, or -EPROTO. */
static int peek_report(const struct monitor *monitor, int timeout_ms, struct control_report *report)
{
    if (!wait_readable(monitor->control_fd, timeout_ms))
        return -ETIMEDOUT;
    const int flags = MSG_PEEK | MSG_DONTWAIT | MSG_TRUNC;
    ssize_t size = recv(monitor->control_fd, report, sizeof *report, flags);
    /* A monitor that left requests unread causes one reset, ahead of what it sent. */
    if (size < 0 && errno == ECONNRESET)
        size = recv(monitor->control_fd, report, sizeof *report, flags);
    if (size <= 0)
        return -EPIPE;
    if (size != sizeof *report || report->version != CONTROL_VERSION)
        return -EPROTO;
    report->text[sizeof report->text - 1] = '\0';
    report->text[strcspn(report->text, "\n")] = '\0';
    return 0;
}

/* That the monitor has already ended is no failure here: the next read tells of it. */
static int send_request(const struct monitor *monitor, enum control_type type, uint32_t port,
                        int fd, struct error *error)
{
    struct control_request request = {CONTROL_VERSION, type, port};
    int status = send_with_fds(monitor->control_fd, &request, sizeof request, &fd, 1);
    if (status == 0 || status == -EPIPE || status == -ECONNRESET)
        return 0;
    if (status == -EAGAIN)
        return fail(error, ETIMEDOUT, "the monitor has stopped taking requests");
    return fail(error, -status, "cannot send a request to the monitor: %s", strerror(-status));
}

static void explain_silent_end(const struct monitor *monitor, struct error *cause)
{
    siginfo_t end = {0};
    if (wait_readable(monitor->pidfd, EXIT_TIMEOUT_MS))
        waitid(P_PIDFD, (id_t)monitor->pidfd, &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid == 0)
        fail(cause, EPIPE, "the monitor closed its control socket");
    else if (end.si_code == CLD_EXITED)
        fail(cause, EPIPE, "the monitor exited with status %d", end.si_status);
    else if (end.si_status == SIGSYS)
        fail(cause, EPIPE, "the monitor was killed for a system call that its jail forbids");
    else if (end.si_status == SIGKILL && cgroup_saw_oom_kill(monitor))
        fail(cause, EPIPE, "the monitor was killed for lack of memory on the host");
    else
        fail(cause, EPIPE, "the monitor was killed by signal %d (%s)", end.si_status,
             sigdescr_np(end.si_status) ?: "real-time");
}

bool monitor_ending(struct monitor *monitor, int timeout_ms, enum monitor_end *end,
                    struct error *cause)
{
    struct control_report report;
    int status = peek_report(monitor, timeout_ms, &report);
    if (status == -ETIMEDOUT)
        return false;
    *end = MONITOR_HOST_FAILURE;
    if (status == 0 && report.type == CONTROL_ENDED && report.code <= MONITOR_HOST_FAILURE) {
        *end = (enum monitor_end)report.code;
        fail(cause, EPIPE, "%s", report.text);
    } else if (status == -EPIPE) {
        explain_silent_end(monitor, cause);
    } else {
        monitor_kill(monitor);
        fail(cause, EPROTO, "the monitor broke its control protocol, or is of another version");
    }
    return true;
}

int monitor_connect(struct monitor *monitor, uint32_t port, struct error *error)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot make a stream to the guest");
    AUTO_CLOSE int near_end = pair[0];
    AUTO_CLOSE int far_end = pair[1];
    TRY(send_request(monitor, CONTROL_CONNECT, port, far_end, error));
    return take_fd(&near_end);
}

/* `what` names the file's content. */
static int ask_to_write(struct monitor *monitor, enum control_type type, int fd, const char *what,
                        int minutes, struct error *error)
{
    TRY(send_request(monitor, type, 0, fd, error));
    struct control_report report;
    int status = peek_report(monitor, minutes * 60 * 1000, &report);
    if (status == -ETIMEDOUT) {
        monitor_kill(monitor);
        return fail(error, ETIMEDOUT, "the monitor did not finish a %s in %d minutes", what,
                    minutes);
    }
    if (status < 0 || report.type != CONTROL_WRITTEN || report.code > MAX_ERRNO) {
        enum monitor_end end;
        monitor_ending(monitor, 0, &end, error);
        return fail_within(error, -EPIPE, "the machine ended before its %s was written", what);
    }
    char taken;
    if (recv(monitor->control_fd, &taken, 1, MSG_DONTWAIT) < 0 && errno == ECONNRESET)
        recv(monitor->control_fd, &taken, 1, MSG_DONTWAIT);
    return report.code == 0 ? 0 : fail(error, (int)report.code, "%s", report.text);
}

int monitor_snapshot(struct monitor *monitor, int fd, bool stops, struct error *error)
{
    TRY(cgroup_allow_file(monitor, fd, error));
    return ask_to_write(monitor, stops ? CONTROL_SNAPSHOT_AND_STOP : CONTROL_SNAPSHOT, fd,
                        "snapshot", SNAPSHOT_TIMEOUT_MINUTES, error);
}

int monitor_list_pages(struct monitor *monitor, int snapshot_fd, struct error *error)
{
    /* Through a file of its own: a monitor that has run a job never gets to write the snapshot. */
    AUTO_CLOSE int fd = memfd_create("mayfly-pages", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot make a file for the list of pages");
    TRY(ask_to_write(monitor, CONTROL_LIST_PAGES, fd, "list of pages", LIST_TIMEOUT_MINUTES,
                     error));
    char list[CONTROL_PAGE_LIST_SIZE];
    ssize_t size = pread(fd, list, sizeof list, 0);
    if (size < 0 || lseek(snapshot_fd, 0, SEEK_END) < 0 ||
        write_all(snapshot_fd, list, (size_t)size) < 0)
        return fail_errno(error, "cannot add the list of pages to the snapshot");
    return 0;
}
