#include "guest/init/linger.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Orphans are not the session's children, so nothing tells it when the last one ends. */
#define LOOK_INTERVAL_NS (2 * NS_PER_SECOND)

void linger_begin(const struct process *process)
{
    if (process->group.hosted)
        return;
    char pids[STREAM_CHUNK], path[48];
    if (read_small_file(process->group.v2.folder, "cgroup.procs", pids, sizeof pids) <= 0)
        return;
    long pid;
    for (char *next = pids; (pid = strtol(next, &next, 10)) > 0;) {
        snprintf(path, sizeof path, "/proc/%ld/oom_score_adj", pid);
        write_small_file(AT_FDCWD, path, "0");
    }
}

bool linger_is_past_cpu_time(const struct process *process)
{
    return process->lingering_cpu_ns > 0 &&
           group_cpu_ns(&process->group) - process->spent_cpu_ns > process->lingering_cpu_ns;
}

static void discard(int *fd)
{
    char unused[STREAM_CHUNK];
    ssize_t size = read(*fd, unused, sizeof unused);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        close_fd(fd);
}

static void reap(struct process *process)
{
    struct signalfd_siginfo unused;
    while (read(process->exits, &unused, sizeof unused) > 0)
        continue;
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG | __WALL)) > 0;)
        if (ended == process->pid)
            process->pid = 0;
}

void linger_until_end(struct process *process, int64_t deadline_ns)
{
    close_fd(&process->ends[STDIN_FILENO]);
    int64_t end_ns = deadline_ns ?: INT64_MAX;
    for (int64_t look_ns = 0, now_ns; (now_ns = monotonic_ns()) < end_ns;) {
        if (now_ns >= look_ns) {
            if (!group_has_processes(&process->group) || linger_is_past_cpu_time(process))
                return;
            look_ns = now_ns + (process->lingering_cpu_ns ? LINGER_CPU_LOOK_NS : LOOK_INTERVAL_NS);
        }
        struct pollfd watched[STREAM_COUNT] = {
            {.fd = process->exits, .events = POLLIN},
            [STDOUT_FILENO] = {.fd = process->ends[STDOUT_FILENO], .events = POLLIN},
            [STDERR_FILENO] = {.fd = process->ends[STDERR_FILENO], .events = POLLIN},
        };
        /* As unsigned, the -1 of no timeout is the longest. */
        poll(watched, STREAM_COUNT,
             (int)MIN((unsigned)poll_timeout_until(MIN(look_ns, end_ns)),
                      (unsigned)group_watch(&process->group)));
        if (watched[0].revents) {
            reap(process);
            look_ns = 0;
        }
        for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
            if (watched[stream].revents)
                discard(&process->ends[stream]);
    }
}
