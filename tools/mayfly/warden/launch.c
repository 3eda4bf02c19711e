#include "mayfly/warden/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "mayfly/warden/engine.h"
#include "mayfly/warden/ids.h"
#include "mayfly/warden/stage.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC)

/* A change of user clears the request, so it comes after. The warden may have gone by then. */
static int end_with_warden(int from_warden, struct error *error)
{
    struct pollfd warden = {.fd = from_warden};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&warden, 1, 0) != 0)
        return fail(error, ESRCH, "the warden has gone");
    return 0;
}

/* posix_spawn leaves libc's own signals ignored, and sigaction refuses to touch those. */
static void restore_reserved_signals(void)
{
    const uint64_t default_action[4] = {0};
    for (int number = __SIGRTMIN; number < SIGRTMIN; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
}

static int run_engine(const struct engine_launch *launch, bool all_ids, int from_warden,
                      struct error *error)
{
    const struct warden_config *config = launch->config;
    if (config->needs_all_ids && !all_ids)
        return fail(error, EPERM, "--disk cannot be enforced%s",
                    config->has_mounts ? " with --mount, except for root"
                                       : ", since newuidmap was refused");
    if (warden_cgroup_enter(launch->cgroup) < 0)
        return fail_errno(error, "cannot enter the sandbox's cgroup");
    AUTO_CLOSE int program = open(config->program.text, O_PATH | O_CLOEXEC);
    TRY(mounts_open_rest(launch->mounts, error));
    TRY(stage_build(config, all_ids, error));
    TRY(mounts_attach(launch->mounts, config->engine, error));
    TRY(end_with_warden(from_warden, error));

    const struct engine_setting setting = {config, launch->cgroup, all_ids, launch->call_log,
                                           &launch->mounts->folders};
    CLEANUP(texts_free) struct texts argv = {0};
    if (texts_add(&argv, config->program.text) < 0)
        return fail(error, ENOMEM, "out of memory");
    TRY((config->engine == ENGINE_RUNSC ? runsc_prepare : bubblewrap_prepare)(&setting, &argv,
                                                                              error));

    /* A host may hand core dumps to a program of its own, which would keep the job's memory. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    umask(022);
    restore_reserved_signals();
    char *const environment[] = {NULL};
    if (chdir("/") == 0) {
        execve(argv.items[0], argv.items, environment);
        /* Its folder may be closed to the sandbox's root, or be under the stage. */
        fexecve(program, argv.items, environment);
    }
    return fail_errno(error, "cannot run %s", config->program.text);
}

static _Noreturn void run_child(const struct engine_launch *launch, int from_warden)
{
    struct error error;
    bool all_ids;
    if (read_exactly(from_warden, &all_ids, sizeof all_ids) < 0 ||
        dup2(launch->streams, STDIN_FILENO) < 0 || dup2(launch->words, STDOUT_FILENO) < 0 ||
        dup2(launch->words, STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    if ((launch->config ? run_engine(launch, all_ids, from_warden, &error)
                        : stage_try(all_ids, &error)) == 0)
        _exit(EXIT_SUCCESS);
    dprintf(STDERR_FILENO, "%s\n", error.text);
    _exit(EXIT_FAILURE);
}

pid_t launch_start(const struct engine_launch *launch, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot start the sandbox");
    AUTO_CLOSE int from_warden = ends[0];
    AUTO_CLOSE int to_child = ends[1];
    pid_t pid = (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return fail_errno(error, "this host must allow user namespaces, and refuses one");
    if (pid == 0) {
        close(to_child);
        run_child(launch, from_warden);
    }
    int mapped = ids_map(pid, launch->mounts && mounts_need_one_id(launch->mounts), error);
    bool all_ids = mapped > 0;
    if (mapped < 0) {
        close_fd(&to_child);
        waitpid(pid, NULL, 0);
        return mapped;
    }
    write_all(to_child, &all_ids, sizeof all_ids);
    /* It stays open for the rest of this process's life, which is how the child sees that. */
    take_fd(&to_child);
    return pid;
}
