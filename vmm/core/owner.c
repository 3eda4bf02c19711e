#include "vmm/core/owner.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>

#include "vmm/api/control.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/devices/devices.h"

#define EXIT_GUEST_FAULT 1
#define EXIT_CANNOT_RUN 125

/* One line, even where a file's name in it has a line break. */
static void say(const char *text)
{
    char line[sizeof(struct error) + 16];
    snprintf(line, sizeof line, "mayfly-vmm: %s", text);
    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++)
        line[i] = iscntrl((unsigned char)line[i]) ? '?' : line[i];
    line[length] = '\n';
    write_all(STDERR_FILENO, line, length + 1);
}

static int report(const struct owner *owner, enum control_type type, uint32_t code,
                  const char *text)
{
    struct control_report message = {.version = CONTROL_VERSION, .type = type, .code = code};
    snprintf(message.text, sizeof message.text, "%s", text);
    return send_with_fds(owner->control_fd, &message, sizeof message, NULL, 0);
}

static void serve_request(void *context, uint32_t events)
{
    (void)events;
    struct owner *owner = context;
    struct machine *machine = owner->machine;
    /* With room to spare, so that a longer message does not pass for a request. */
    struct control_request request[2] = {0};
    AUTO_CLOSE int fd = -1;
    ssize_t size = receive_with_fds(owner->control_fd, request, sizeof request, &fd, 1);
    if (size == 0 || size == -ECONNRESET)
        _exit(0);
    if (size == -EAGAIN)
        return;

    bool whole = size == sizeof request[0] && request->version == CONTROL_VERSION && fd >= 0;
    bool stops = request->type == CONTROL_SNAPSHOT_AND_STOP;
    bool is_snapshot = stops || request->type == CONTROL_SNAPSHOT;
    if (whole)
        machine_wake(machine);
    if (whole && request->type == CONTROL_CONNECT) {
        devices_connect(machine->devices, take_fd(&fd), request->port);
    } else if (whole && (is_snapshot || request->type == CONTROL_LIST_PAGES)) {
        struct error error;
        int status = is_snapshot ? machine_save(machine, fd, stops, &error)
                                 : machine_list_pages(machine, fd, &error);
        if (!ending_has_come(&machine->ending))
            report(owner, CONTROL_WRITTEN, (uint32_t)-status, status < 0 ? error.text : "");
    } else {
        ending_declare(&machine->ending, MONITOR_HOST_FAILURE,
                       "a control request is malformed, or is not of version %d", CONTROL_VERSION);
    }
}

static void serve_signal(void *context, uint32_t events)
{
    (void)events;
    struct owner *owner = context;
    struct signalfd_siginfo signal;
    if (read(owner->signal_fd, &signal, sizeof signal) != sizeof signal)
        return;
    struct error error;
    int status = machine_save(owner->machine, owner->snapshot_fd, false, &error);
    if (status == 0 && fdatasync(owner->snapshot_fd) < 0)
        status = fail_errno(&error, "cannot sync it");
    if (status < 0)
        fail_within(&error, status, "snapshot failed");
    say(status < 0 ? error.text : "snapshot written");
}

static sigset_t snapshot_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    return set;
}

void owner_hold_signals(void)
{
    sigset_t set = snapshot_signal();
    sigprocmask(SIG_SETMASK, &set, NULL);
}

int owner_serve(struct owner *owner, struct machine *machine, int snapshot_fd, struct error *error)
{
    owner->machine = machine;
    owner->control_watch = (struct loop_watch){.ready = serve_request, .context = owner};
    if (owner->control_fd >= 0 &&
        loop_add(&machine->loop, owner->control_fd, EPOLLIN, &owner->control_watch) < 0)
        return fail_errno(error, "cannot watch --control");
    if (snapshot_fd < 0)
        return 0;

    sigset_t set = snapshot_signal();
    owner->snapshot_fd = snapshot_fd;
    owner->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    owner->signal_watch = (struct loop_watch){.ready = serve_signal, .context = owner};
    if (owner->signal_fd < 0 ||
        loop_add(&machine->loop, owner->signal_fd, EPOLLIN, &owner->signal_watch) < 0)
        return fail_errno(error, "cannot watch for SIGUSR1");
    return 0;
}

int owner_report_end(const struct owner *owner, enum monitor_end end, const char *cause)
{
    if (owner->control_fd < 0 || report(owner, CONTROL_ENDED, end, cause) < 0)
        say(cause);
    switch (end) {
    case MONITOR_GUEST_RESET:
    case MONITOR_GUEST_HALTED:
        return 0;
    case MONITOR_GUEST_FAULT:
        return EXIT_GUEST_FAULT;
    default:
        return EXIT_CANNOT_RUN;
    }
}
