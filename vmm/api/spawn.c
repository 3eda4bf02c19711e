#include "vmm/api/spawn.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "vmm/api/shared_namespaces.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/host.h"
#include "vmm/base/io.h"
#include "vmm/jail/isolation.h"

#define CHILD_STACK_SIZE 16384

static int child_main(void *argument)
{
    struct spawn *spawn = argument;
    /* Where clone3 is filtered out, as in Docker, the child has to move itself: a slower way. */
    if (spawn->lacks_clone3 && spawn->cgroup_fd >= 0 &&
        write_small_file(spawn->cgroup_fd, "cgroup.procs", "0") < 0)
        _exit(EXIT_FAILURE);
    _exit(spawn->child(spawn));
}

/* With `from_helper`, the caller is the short-lived child of the process that is to be the parent.
 */
static int clone_child(struct spawn *spawn, int namespaces, bool from_helper)
{
    _Alignas(16) char stack[CHILD_STACK_SIZE];
    int flags = namespaces | CLONE_VFORK | CLONE_PIDFD | (spawn->copy_memory ? 0 : CLONE_VM);
    if (from_helper)
        flags = (flags & ~SHARED_NAMESPACES) | CLONE_PARENT;
    struct clone_args arguments = {
        .flags = (unsigned)flags | CLONE_CLEAR_SIGHAND,
        .pidfd = (uintptr_t)&spawn->pidfd,
        .exit_signal = from_helper ? 0 : SIGCHLD, /* with 0 it takes the helper's */
        .stack = (uintptr_t)stack,
        .stack_size = sizeof stack,
    };
    if (spawn->cgroup_fd >= 0) {
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = (unsigned)spawn->cgroup_fd;
    }
    spawn->namespaces = namespaces;
    spawn->lacks_clone3 = false;
    long pid = clone3_call(&arguments, child_main, spawn);
    if (pid == -ENOSYS) {
        spawn->lacks_clone3 = true;
        pid = clone(child_main, stack + sizeof stack, flags | SIGCHLD, spawn, &spawn->pidfd);
        if (pid < 0)
            return -errno;
    }
    TRY(pid);
    spawn->pid = (pid_t)pid;
    return 0;
}

/* Root gets its user namespace later: inside one it could no longer become another user. */
static int wanted_namespaces(void)
{
    return OWNER_NAMESPACES | (geteuid() == 0 ? 0 : CLONE_NEWUSER);
}

static int clone_from_helper(void *spawn)
{
    return clone_child(spawn, wanted_namespaces(), true);
}

int spawn_start(struct spawn *spawn)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int namespaces = wanted_namespaces();
    bool has_shared =
        spawn->may_share_namespaces && shared_namespaces_run(clone_from_helper, spawn) == 0;
    int status = has_shared ? 0 : clone_child(spawn, namespaces, false);
    int turned_off = status == -ENOSPC ? namespaces & isolation_namespaces_turned_off() : 0;
    if (turned_off & (CLONE_NEWUSER | CLONE_NEWPID))
        status = -EPERM;
    else if (turned_off)
        status = clone_child(spawn, namespaces & ~turned_off, false);
    spawn->namespace_status = status;
    /* The monitor then asks for each kind by itself, and gets those that the host allows. */
    if (isolation_is_refusal(status))
        status = clone_child(spawn, 0, false);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return status;
}

/* A user who is not mapped to root in the new user namespace keeps only ambient capabilities. */
static int keep_capabilities(void)
{
    static const unsigned needed[] = {CAP_SYS_ADMIN, CAP_SYS_CHROOT, CAP_SETPCAP};
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};
    for (size_t i = 0; i < ARRAY_LENGTH(needed); i++)
        sets[0].inheritable |= CAP_TO_MASK(needed[i]);
    sets[0].permitted = sets[0].effective = sets[0].inheritable;
    if (syscall(SYS_capset, &header, sets) < 0)
        return -errno;
    for (size_t i = 0; i < ARRAY_LENGTH(needed); i++)
        if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, needed[i], 0, 0) < 0)
            return -errno;
    return 0;
}

int spawn_prepare_exec(const struct spawn *spawn)
{
    if (setsid() < 0)
        return -errno;
    if (spawn->namespaces & CLONE_NEWUSER)
        TRY(keep_capabilities());
    for (int number = 1; spawn->lacks_clone3 && number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) < 0 ? -errno : 0;
}

void spawn_reap(int pidfd)
{
    siginfo_t ending;
    /* A process that took the monitor over from its parent can still wait, but cannot reap. */
    if (TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)pidfd, &ending, WEXITED)) < 0)
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, -1));
}
