#include "mayfly/isolation/machine.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "mayfly/common/text.h"
#include "mayfly/isolation/reaper.h"
#include "mayfly/isolation/scratch_disk.h"
#include "mayfly/isolation/scratch_grants.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MIN_MEMORY_CLASS (64 * MIB)
#define DISK_BLOCK_BYTES (4 * KIB)

/* A snapshot's header and the state of its devices and processors. */
#define SNAPSHOT_HEADROOM MIB

/* A monitor's last word comes before its streams close, so this is only for a busy host. */
#define ENDING_WAIT_MS 500

static int find_part(struct path *path, const char *variable, const struct path *folder,
                     const char *name, struct error *error)
{
    const char *chosen = getenv(variable);
    if (chosen && chosen[0])
        return path_format(path, error, "%s", chosen);
    return path_format(path, error, "%s/%s", folder->text, name);
}

int machine_find_parts(struct machine_parts *parts, const struct places *places,
                       struct error *error)
{
    TRY(find_part(&parts->monitor, "MAYFLY_VMM", &places->programs, "mayfly-vmm", error));
    TRY(find_part(&parts->kernel, "MAYFLY_KERNEL", &places->library, "vmlinux", error));
    return find_part(&parts->initrd, "MAYFLY_INITRD", &places->library, "initrd.cpio", error);
}

uint64_t machine_memory_bytes(const struct limits *limits)
{
    uint64_t class = MIN_MEMORY_CLASS;
    while (class < limits->memory_bytes)
        class *= 2;
    /* The kernel's tables take a 64th of memory, and its reserves grow with it too. */
    return class + class / 32 + 62 * MIB + limits->cpus * 2 * MIB;
}

uint64_t machine_disk_bytes(const struct limits *limits)
{
    return roundup(limits->disk_bytes, DISK_BLOCK_BYTES);
}

static int open_part(const char *what, const struct path *path, int *fd, struct error *error)
{
    *fd = open(path->text, O_RDONLY | O_CLOEXEC);
    if (*fd < 0)
        return fail(error, errno, "cannot open %s, %s: %s; run `make`, or install Mayfly again",
                    what, path->text, strerror(errno));
    return 0;
}

static int duplicate(int source, int *fd, struct error *error)
{
    *fd = fcntl(source, F_DUPFD_CLOEXEC, 3);
    return *fd < 0 ? fail_errno(error, "cannot hold on to the sandbox's files") : 0;
}

/* Opens all but the state. */
static int open_parts(struct frozen *files, const struct machine_parts *parts,
                      const struct sandbox_spec *spec, bool boots, struct error *error)
{
    if (spec->from) {
        files->machine_bytes = spec->from->machine_bytes;
        for (int part = FROZEN_IMAGE; part < FROZEN_PARTS; part++)
            TRY(duplicate(spec->from->fds[part], &files->fds[part], error));
        return 0;
    }
    files->machine_bytes = machine_memory_bytes(&spec->limits);
    struct path image;
    TRY(path_format(&image, error, "%s/rootfs.erofs", spec->image->folder));
    TRY(open_part("the image", &image, &files->fds[FROZEN_IMAGE], error));
    if (!boots && !spec->lasting)
        return 0;
    TRY(open_part("the guest kernel", &parts->kernel, &files->fds[FROZEN_KERNEL], error));
    return open_part("the agent", &parts->initrd, &files->fds[FROZEN_AGENT], error);
}

static int open_overlay(struct monitor_config *config, const struct sandbox_spec *spec,
                        struct error *error)
{
    AUTO_CLOSE int folder = places_open_state(spec->places, SCRATCH_FOLDER, error);
    TRY(folder);
    int overlay = nameless_file_open(folder);
    if (overlay < 0)
        return fail(error, -overlay, "cannot make the job's disk in %s: %s",
                    spec->places->state.text, strerror(-overlay));
    config->scratch_overlay_fd = overlay;
    return 0;
}

static uint64_t stored_bytes(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 ? 0 : (uint64_t)status.st_blocks * S_BLKSIZE;
}

/* The state of a fork or a resumed sandbox has no name, so no quota but this one sees it. */
static int open_grants(struct monitor_config *config, const struct sandbox_spec *spec,
                       struct error *error)
{
    int state = spec->from ? spec->from->fds[FROZEN_STATE] : -1;
    struct stat status;
    bool is_nameless =
        spec->resumes || (state >= 0 && fstat(state, &status) == 0 && status.st_nlink == 0);
    config->scratch_grants_fd = scratch_grants_start(spec->places, spec->tenant,
                                                     is_nameless ? stored_bytes(state) : 0, error);
    return MIN(config->scratch_grants_fd, 0);
}

/* A packed disk has a table, with at most 16 bytes for each 4K. */
static uint64_t snapshot_bytes(uint64_t memory_bytes, uint64_t disk_bytes)
{
    return memory_bytes + disk_bytes + disk_bytes / 256 + SNAPSHOT_HEADROOM;
}

/* The kernel has one limit for all of a process's files, so it must allow for a snapshot too. */
static uint64_t max_file_bytes(const struct vm_instance *machine, const struct sandbox_spec *spec,
                               uint64_t memory_bytes)
{
    uint64_t disk_bytes = scratch_disk_max_size(machine_disk_bytes(&spec->limits));
    return spec->lasting || machine->becomes_template ? snapshot_bytes(memory_bytes, disk_bytes)
                                                      : disk_bytes;
}

/* MAYFLY_CONSOLE=1 shows the guest kernel's messages, unescaped, for those who work on it. */
static bool console_is_shown(void)
{
    return strcmp(getenv("MAYFLY_CONSOLE") ?: "", "1") == 0;
}

static int prepare_boot(struct vm_instance *machine, struct monitor_config *config,
                        const struct frozen *files, const struct sandbox_spec *spec,
                        struct error *error)
{
    config->kernel_fd = files->fds[FROZEN_KERNEL];
    config->initrd_fd = files->fds[FROZEN_AGENT];
    if (spec->from)
        TRY(duplicate(spec->from->fds[FROZEN_STATE], &config->scratch_base_fd, error));
    else
        TRY(config->scratch_base_fd = scratch_disk_make(machine_disk_bytes(&spec->limits), error));
    config->cmdline = console_is_shown() ? "console=ttyS0" : "console=ttyS0 quiet";
    if (console_is_shown())
        return 0;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "cannot make the guest's console");
    machine->has_console = true;
    machine->console_fd = ends[0];
    config->console_fd = ends[1];
    return 0;
}

static void close_files(struct monitor_config *config)
{
    close_fd(&config->scratch_base_fd);
    close_fd(&config->scratch_overlay_fd);
    close_fd(&config->scratch_grants_fd);
    close_fd(&config->console_fd);
}

int machine_start(struct vm_instance *machine, const struct sandbox_spec *spec, int snapshot_fd,
                  struct error *error)
{
    struct machine_parts parts;
    TRY(machine_find_parts(&parts, spec->places, error));
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    TRY(open_parts(&files, &parts, spec, snapshot_fd < 0, error));
    CLEANUP(close_files)
    struct monitor_config config = {
        .program = parts.monitor.text,
        .memory_bytes = files.machine_bytes,
        .cpus = (unsigned)spec->limits.cpus,
        .kernel_fd = -1,
        .initrd_fd = -1,
        .restore_fd = snapshot_fd,
        .image_fd = files.fds[FROZEN_IMAGE],
        .scratch_base_fd = -1,
        .scratch_overlay_fd = -1,
        .scratch_grants_fd = -1,
        .max_file_bytes = max_file_bytes(machine, spec, files.machine_bytes),
        .console_fd = console_is_shown() ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3) : -1,
        .no_io_uring = strcmp(getenv("MAYFLY_NO_IO_URING") ?: "", "1") == 0,
        .page_list = machine->page_list,
        .watch_pages = machine->watches_pages,
        .paused = machine->starts_paused,
        .may_share_namespaces = snapshot_fd >= 0 && !spec->from,
    };
    TRY(open_overlay(&config, spec, error));
    if (spec->shares_disk)
        TRY(open_grants(&config, spec, error));
    if (snapshot_fd < 0)
        TRY(prepare_boot(machine, &config, &files, spec, error));
    CLEANUP(file_link_close) struct file_link file_server = FILE_LINK_NONE;
    bool serves_template = machine->becomes_template || machine->watches_pages;
    if (spec_shares_files(spec)) {
        TRY(shares_open(&machine->shares, &file_server, error));
        config.file_server = &file_server;
    }
    /* A template's card leads nowhere. */
    AUTO_CLOSE int unconnected =
        spec_has_card(spec) && serves_template ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (spec_has_card(spec))
        config.tap_fd = serves_template ? &unconnected : &spec->container->tap_fd;
    TRY(monitor_start(&machine->monitor, &config, error));
    if (config.file_server && !serves_template)
        TRY(shares_serve(&machine->shares, spec, &file_server, machine->monitor.cgroup, error));
    machine->resumes_users_snapshot = spec->from && snapshot_fd >= 0;
    machine->has_parts = spec->lasting;
    if (spec->lasting) {
        machine->parts = files;
        files = FROZEN_NONE;
        machine->overlay_fd = take_fd(&config.scratch_overlay_fd);
        machine->origin_bytes =
            stored_bytes(spec->from ? spec->from->fds[FROZEN_STATE] : snapshot_fd);
    }
    return 0;
}

uint64_t machine_frozen_bytes(const struct vm_instance *machine)
{
    uint64_t memory_bytes =
        MIN(monitor_memory_bytes(&machine->monitor), machine->parts.machine_bytes);
    return snapshot_bytes(memory_bytes, stored_bytes(machine->overlay_fd) + machine->origin_bytes);
}

int machine_freeze(struct vm_instance *machine, int fd, bool stops, struct frozen *frozen,
                   struct error *error)
{
    TRY(monitor_snapshot(&machine->monitor, fd, stops, error));
    frozen->machine_bytes = machine->parts.machine_bytes;
    for (int part = 0; part < FROZEN_PARTS; part++)
        TRY(duplicate(part == FROZEN_STATE ? fd : machine->parts.fds[part], &frozen->fds[part],
                      error));
    return 0;
}

void machine_settle(const struct vm_instance *machine)
{
    const int step_ms = 30, max_steps = 10;
    for (int step = 0; step < max_steps; step++) {
        int64_t before = monitor_cpu_ns(&machine->monitor);
        poll(NULL, 0, step_ms);
        if (monitor_cpu_ns(&machine->monitor) - before < step_ms * NS_PER_MS / 10)
            return;
    }
}

static int quoted_length(const char *line)
{
    return (int)MIN(strcspn(line, "\r\n"), 200);
}

/* After an oops the panic's line says only "Fatal exception". The registers name the function. */
static const char *find_faulting_function(const char *console, const char *line)
{
    static const char oops[] = "Fatal exception";
    if (!memmem(line, (size_t)quoted_length(line), oops, strlen(oops)))
        return NULL;
    static const char *const labels[] = {"] RIP: 0010:", "] pc : "};
    for (size_t i = 0; i < ARRAY_LENGTH(labels); i++) {
        const char *label = strstr(console, labels[i]);
        if (label)
            return label + strlen(labels[i]);
    }
    return NULL;
}

/* The agent's complaint comes before the panic that follows it, and both before the trace. */
static void add_console_line(const struct vm_instance *machine, struct result *result)
{
    CLEANUP(bytes_free) struct bytes console = {0};
    if (machine->has_console)
        bytes_read(&console, machine->console_fd, 64 * KIB);
    if (console.size == 0)
        return;
    const char *line = strstr(console.data, "mayfly-init") ?: strstr(console.data, "Kernel panic");
    if (!line)
        return;
    const char *function = find_faulting_function(console.data, line);
    if (function)
        result_fail(result, result->verdict, "%s (%.*s, in %.*s)", result->message.text,
                    quoted_length(line), line, quoted_length(function), function);
    else
        result_fail(result, result->verdict, "%s (%.*s)", result->message.text, quoted_length(line),
                    line);
}

int machine_explain_end(struct vm_instance *machine, struct result *result)
{
    enum monitor_end end;
    struct error cause;
    TRY(shares_check(&machine->shares, result));
    if (!monitor_ending(&machine->monitor, ENDING_WAIT_MS, &end, &cause))
        return result_fail(result, VERDICT_CRASHED, "the agent hung up without a result");
    if (end == MONITOR_BAD_SNAPSHOT && machine->resumes_users_snapshot)
        return result_fail(
            result, VERDICT_INVALID,
            "the snapshot's memory cannot be restored here: %s; add --cold to boot its disk",
            cause.text);
    bool guests_doing = end != MONITOR_BAD_SNAPSHOT && end != MONITOR_HOST_FAILURE;
    int status =
        result_fail(result, guests_doing ? VERDICT_CRASHED : VERDICT_ERROR, "%s", cause.text);
    add_console_line(machine, result);
    return status;
}

void machine_destroy(struct vm_instance *machine, bool exiting)
{
    /* The server must have left the cgroup before that can go. */
    if (machine->shares.is_open)
        monitor_kill(&machine->monitor);
    shares_close(&machine->shares);
    if (exiting)
        monitor_abandon(&machine->monitor);
    else
        reaper_add(&machine->monitor);
    if (machine->has_console)
        close_fd(&machine->console_fd);
    machine->has_console = false;
    if (machine->has_parts) {
        frozen_close(&machine->parts);
        close_fd(&machine->overlay_fd);
    }
    machine->has_parts = false;
}
