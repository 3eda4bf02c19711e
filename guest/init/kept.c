#include "guest/init/kept.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "guest/init/kept_source.h"
#include "guest/init/linger.h"
#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* More than the host takes. */
#define MAX_CELL_BYTES (256 * MIB)

int kept_note_create(void)
{
    int fd = memfd_create("mayfly-context", MFD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

struct kept_note kept_note_read(int fd)
{
    struct kept_note note = {0};
    (void)!pread(fd, &note, sizeof note - 1, 0);
    return note;
}

static void note_pid(const struct kept *kept, pid_t pid)
{
    (void)!pwrite(kept->note_fd, &pid, sizeof pid, offsetof(struct kept_note, pid));
}

static void discard(struct kept *kept)
{
    note_pid(kept, 0);
    if (kept->process.is_open)
        close_fd(&kept->socket);
    process_close(&kept->process);
    kept->in_call = false;
}

void kept_reset(struct kept *kept)
{
    discard(kept);
    kept->lost_unseen = false;
}

static bool is_dead(struct kept *kept)
{
    return kept->process.is_open &&
           (process_reap(&kept->process) || group_report(&kept->process.group).ran_out_of_memory);
}

static void notice_death(struct kept *kept)
{
    if (!is_dead(kept))
        return;
    discard(kept);
    kept->lost_unseen = true;
}

/* What the kernel could not take back from it. */
static uint64_t held_bytes(pid_t pid)
{
    static const char key[] = "RssAnon:";
    char path[32], text[4096];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    const char *found =
        read_small_file(AT_FDCWD, path, text, sizeof text) > 0 ? strstr(text, key) : NULL;
    return found ? strtoull(found + strlen(key), NULL, 10) * KIB : 0;
}

static uid_t seen_uid(const struct user *user)
{
    return user->is_alias ? user->alias_uid : user->uid;
}

static gid_t seen_gid(const struct user *user)
{
    return user->is_alias ? user->alias_gid : user->gid;
}

int kept_check(struct kept *kept, const struct user *user, const struct frame_start *start,
               struct error *error)
{
    notice_death(kept);
    if (!kept->process.is_open)
        return 0;
    if (seen_uid(user) != kept->uid || seen_gid(user) != kept->gid)
        return fail(error, EINVAL, "--user: the kept interpreter runs as %u:%u: use that user",
                    kept->uid, kept->gid);
    if (kept->read_only != !!(start->flags & START_READ_ONLY))
        return fail(error, EINVAL, "--read-only: the kept interpreter began %s it: do the same",
                    kept->read_only ? "with" : "without");
    uint64_t held = held_bytes(kept->process.pid);
    if (start->memory_bytes > 0 && held > start->memory_bytes)
        return fail(error, ERANGE, "--memory: the kept interpreter holds %s already: ask for more",
                    format_size((held + MIB - 1) / MIB * MIB).text);
    return 0;
}

int kept_prepare(struct kept *kept, unsigned hosted, const struct user *user,
                 const struct frame_start *start, struct error *error)
{
    struct process *process = &kept->process;
    if (!process->is_open) {
        TRY(process_open(process, hosted, user, NULL, error));
        kept->socket = -1;
        kept->uid = seen_uid(user);
        kept->gid = seen_gid(user);
        kept->read_only = start->flags & START_READ_ONLY;
    }
    TRY(group_limit(&process->group, start->memory_bytes, start->pids, error));
    group_restart_report(&process->group);
    process->spent_cpu_ns = group_cpu_ns(&process->group);
    return 0;
}

static int spawn(struct kept *kept, const struct job_command *command, const struct user *user,
                 struct error *error)
{
    int pair[2];
    AUTO_CLOSE int script = kept_source_open();
    if (script < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot set up the kept interpreter");
    kept->socket = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    if (kept->lost_unseen)
        dprintf(kept->process.child_ends[STDERR_FILENO],
                "mayfly: the kept variables were lost since the last call: starting afresh\n");
    kept->lost_unseen = false;

    char *arguments[] = {command->arguments.items[0], "-c", KEPT_BOOTSTRAP, NULL};
    struct job_command python = *command;
    struct kept_note note = kept_note_read(kept->note_fd);
    if (!note.folder[0])
        (void)!pwrite(kept->note_fd, command->workdir, strnlen(command->workdir, PATH_MAX),
                      offsetof(struct kept_note, folder));
    else if (kept->is_named && access(note.folder, F_OK) == 0)
        python.workdir = note.folder;
    python.arguments = (struct text_list){.items = arguments, .count = ARRAY_LENGTH(arguments) - 1};
    const int extra_fds[] = {theirs, script};
    const struct spawn_options options = {.read_only = kept->read_only,
                                          .dies_first = true,
                                          .extra_fds = extra_fds,
                                          .extra_fd_count = ARRAY_LENGTH(extra_fds),
                                          .first_extra_fd = STREAM_COUNT};
    TRY(process_spawn(&kept->process, &python, user, &options, error));
    note_pid(kept, kept->process.pid);
    return 0;
}

static int send_call(struct kept *kept, const struct text_list *words, const struct user *user)
{
    AUTO_CLOSE int file = memfd_create("mayfly-call", MFD_CLOEXEC);
    close_fd(&kept->cell_fd);
    if (file < 0 || (kept->cell_fd = memfd_create("mayfly-cell", MFD_CLOEXEC)) < 0)
        return -errno;
    for (size_t i = 1; i < words->count; i++)
        TRY(write_all(file, words->items[i], strlen(words->items[i]) + 1));
    AUTO_CLOSE int input = process_renew_stdin(&kept->process, user);
    TRY(input);
    int status = send_with_fds(kept->socket, "", 1, (int[]){input, file, kept->cell_fd}, 3);
    /* It has died, and how it did is the call's verdict. */
    return status == -EPIPE || status == -ECONNRESET ? 0 : status;
}

/* As for any job of a lasting sandbox, until linger_begin undoes it. */
static void die_first(pid_t pid)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    write_small_file(AT_FDCWD, path, "1000");
}

int kept_call(struct kept *kept, const struct job_command *command, const struct user *user,
              struct error *error)
{
    if (kept->process.pid == 0)
        TRY(spawn(kept, command, user, error));
    else if (!kept->process.group.hosted)
        die_first(kept->process.pid);
    int status = send_call(kept, &command->arguments, user);
    if (status < 0)
        return fail(error, -status, "cannot call the kept interpreter: %s", strerror(-status));
    kept->in_call = true;
    return 0;
}

void kept_interrupt(const struct kept *kept)
{
    send(kept->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    /* As Ctrl-C would, this reaches the programs that the code is waiting for. */
    if (kept->process.pid != 0)
        kill(-kept->process.pid, SIGINT);
}

bool kept_take_answer(struct kept *kept)
{
    uint8_t code;
    if (recv(kept->socket, &code, 1, MSG_DONTWAIT) != 1) {
        close_fd(&kept->socket);
        return false;
    }
    /* Without cgroup v2, the kernel kills only one process of the job. */
    if (group_report(&kept->process.group).ran_out_of_memory) {
        process_kill(&kept->process);
        return false;
    }
    kept->process.wait_status = W_EXITCODE(code, 0);
    kept->in_call = false;
    return true;
}

int kept_send_cell(struct kept *kept, struct channel *channel)
{
    AUTO_CLOSE int cell = take_fd(&kept->cell_fd);
    for (off_t offset = 0; offset < (off_t)MAX_CELL_BYTES;) {
        uint8_t *payload = channel_reserve(channel, STREAM_CHUNK);
        if (!payload)
            return -ENOMEM;
        ssize_t size = pread(cell, payload, STREAM_CHUNK, offset);
        if (size <= 0)
            break;
        channel_commit(channel, FRAME_CELL, (size_t)size);
        TRY(stream_relieve(channel));
        offset += size;
    }
    return 0;
}

/* Output that no call is there to take is dropped, so that its writer does not block. */
static void drop_output(int *fd)
{
    char dropped[16 * KIB];
    ssize_t size = read(*fd, dropped, sizeof dropped);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        close_fd(fd);
}

/* Returns whether `fd` is readable. Waits at most `timeout_ms`, unless that is -1. */
static bool tend(struct kept *kept, int fd, int timeout_ms)
{
    struct process *process = &kept->process;
    struct pollfd watched[] = {
        {.fd = fd, .events = POLLIN},
        [STDOUT_FILENO] = {.fd = process->ends[STDOUT_FILENO], .events = POLLIN},
        [STDERR_FILENO] = {.fd = process->ends[STDERR_FILENO], .events = POLLIN},
        {.fd = process->exits, .events = POLLIN},
    };
    poll(watched, process->is_open ? ARRAY_LENGTH(watched) : 1, timeout_ms);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        if (watched[stream].revents)
            drop_output(&process->ends[stream]);
    if (watched[STREAM_COUNT].revents)
        notice_death(kept);
    return watched[0].revents;
}

void kept_settle(struct kept *kept)
{
    if (!kept->process.is_open)
        return;
    close_fd(&kept->process.ends[STDIN_FILENO]);
    if (kept->process.pid == 0) {
        discard(kept);
    } else if (kept->in_call) {
        kept_interrupt(kept);
        int64_t deadline_ns = monotonic_ns() + KEPT_GRACE_NS;
        while (kept->in_call && monotonic_ns() < deadline_ns)
            if (tend(kept, kept->socket, poll_timeout_until(deadline_ns)) && kept->in_call)
                kept_take_answer(kept);
        kept->lost_unseen |= kept->in_call;
        if (kept->in_call)
            discard(kept);
    }
}

/* Returns when to look again. */
static int64_t enforce_cpu_time(struct kept *kept)
{
    if (linger_is_past_cpu_time(&kept->process)) {
        discard(kept);
        kept->lost_unseen = true;
    }
    return kept->process.lingering_cpu_ns ? monotonic_ns() + LINGER_CPU_LOOK_NS : INT64_MAX;
}

void kept_idle(struct kept *kept, int fd)
{
    /* The count starts afresh, or a call that was interrupted at its limit could not survive. */
    if (kept->process.lingering_cpu_ns)
        kept->process.spent_cpu_ns = group_cpu_ns(&kept->process.group);
    for (int64_t look_ns = enforce_cpu_time(kept); !tend(kept, fd, poll_timeout_until(look_ns));)
        if (monotonic_ns() >= look_ns)
            look_ns = enforce_cpu_time(kept);
}
