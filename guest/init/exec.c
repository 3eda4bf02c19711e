#include "guest/init/exec.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "guest/init/engine_storage.h"
#include "guest/init/hosted.h"
#include "guest/init/program.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* See kernel-config/speed.patch. Any other kernel refuses it. */
#define PR_DEFER_TEARDOWN 0x4d460001

static int place_descriptors(const struct process *process, const struct spawn_options *options)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (dup2(process->child_ends[stream], stream) < 0)
            return -errno;
    /* No source has one of these numbers, which are below or above the session's own. */
    for (size_t i = 0; i < options->extra_fd_count; i++)
        if (dup2(options->extra_fds[i], options->first_extra_fd + (int)i) < 0)
            return -errno;
    if (setsid() < 0 || (process->on_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
        return -errno;
    return 0;
}

static int bind_onto_itself(const char *path)
{
    return mount(path, path, NULL, MS_BIND | MS_REC, NULL) < 0 ? -errno : 0;
}

/* In a namespace of its own, so that other jobs of the sandbox are not affected. */
static int make_root_read_only(unsigned hosted)
{
    if (hosted & HOSTED_FIXED_MOUNTS)
        return hosted & HOSTED_READ_ONLY ? 0 : -ENOTSUP;
    if (unshare(CLONE_NEWNS) < 0)
        return -errno;
    TRY(bind_onto_itself(JOB_FOLDER));
    TRY(bind_onto_itself("/tmp"));
    if (!hosted)
        engine_storage_make_read_only();
    return mount(NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) < 0 ? -errno : 0;
}

/* The cgroups that a container is lent belong to its root, who could lift the limits. */
static int seal_cgroups(unsigned hosted)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (!(hosted & (HOSTED_CGROUP_V1 | HOSTED_CGROUP_V2)))
        return 0;
    if (unshare(CLONE_NEWNS) < 0 ||
        mount_setattr(AT_FDCWD, "/sys", AT_RECURSIVE, &read_only, sizeof read_only) < 0)
        return -errno;
    return 0;
}

static int restore_defaults(const struct spawn_options *options, unsigned hosted)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    umask(022);
    struct rlimit stack = {0, RLIM_INFINITY};
    if (hosted)
        getrlimit(RLIMIT_STACK, &stack);
    stack.rlim_cur = MIN(options->stack_bytes, stack.rlim_max);
    if (options->stack_bytes > 0 && setrlimit(RLIMIT_STACK, &stack) < 0)
        return -errno;
    return hosted ? 0
                  : write_small_file(AT_FDCWD, "/proc/self/oom_score_adj", "%d",
                                     options->dies_first ? 1000 : 0);
}

static _Noreturn void give_up(const struct spawn_options *options, int code)
{
    if (options->failure_fd)
        write_all(*options->failure_fd, "", 1);
    _exit(code);
}

static void require(const struct spawn_options *options, int status, const char *action,
                    const char *object)
{
    if (status >= 0)
        return;
    dprintf(STDERR_FILENO, "mayfly: cannot %s %s: %s\n", action, object, strerror(-status));
    give_up(options, PROGRAM_CANNOT_RUN);
}

void exec_command(const struct process *process, const struct job_command *command,
                  const struct user *user, const struct spawn_options *options)
{
    const char *name = command->arguments.items[0];
    unsigned hosted = process->group.hosted;
    require(options, place_descriptors(process, options), "connect the streams of", name);
    require(options, group_enter(&process->group), "set the limits of", name);
    require(options, seal_cgroups(hosted), "set the limits of", name);
    require(options, restore_defaults(options, hosted), "set the limits of", name);
    if (options->ends_with_machine && !hosted)
        prctl(PR_DEFER_TEARDOWN, 0, 0, 0, 0);
    if (options->read_only) {
        require(options, make_root_read_only(hosted), "make the root read-only for", name);
        /* Or sudo could mount it writable again. */
        require(options, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : 0,
                "deny new privileges to", name);
    }
    require(options, hosted ? hosted_confine(user, hosted) : user_become(user), "become user",
            user->spec);
    require(options, group_limit_user(&process->group), "set the limits of", name);
    require(options, chdir(command->workdir) < 0 ? -errno : 0, "enter", command->workdir);
    give_up(options, program_exec(command));
}
