#include "vmm/api/shared_namespaces.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

#define HELPER_STACK_SIZE 65536

/* One who is not root can make and enter the other two only within a user namespace. */
enum {
    USER,
    NETWORK,
    IPC,
    KINDS
};

/* They stay open for as long as the process lives. */
static int fds[KINDS] = {-1, -1, -1};
static int open_status;

struct helper {
    int (*function)(void *context);
    void *context;
    int status;
};

struct identity {
    uid_t user;
    gid_t group;
};

static int helper_main(void *argument)
{
    struct helper *helper = argument;
    helper->status = helper->function(helper->context);
    _exit(EXIT_SUCCESS);
}

/* A process with threads cannot enter a user namespace itself. */
static int run_helper(int (*function)(void *context), void *context, int namespaces)
{
    _Alignas(16) char stack[HELPER_STACK_SIZE];
    struct helper helper = {function, context, -ECHILD};
    pid_t pid = clone(helper_main, stack + sizeof stack,
                      namespaces | CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, &helper);
    if (pid < 0)
        return -errno;
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return helper.status;
}

/* Each monitor gets a user namespace below this one, which only a mapped user may make. */
static int map_identity(const struct identity *own)
{
    TRY(write_small_file(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", own->user, own->user));
    TRY(write_small_file(AT_FDCWD, "/proc/self/setgroups", "deny"));
    return write_small_file(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", own->group, own->group);
}

static int hold_namespaces(void *identity)
{
    static const char *const paths[KINDS] = {"/proc/self/ns/user", "/proc/self/ns/net",
                                             "/proc/self/ns/ipc"};
    if (identity)
        TRY(map_identity(identity));
    for (int kind = identity ? USER : NETWORK; kind < KINDS; kind++)
        if ((fds[kind] = open(paths[kind], O_RDONLY | O_CLOEXEC)) < 0)
            return -errno;
    return 0;
}

static void open_namespaces(void)
{
    struct identity own = {geteuid(), getegid()};
    open_status = own.user == 0
                      ? run_helper(hold_namespaces, NULL, SHARED_NAMESPACES)
                      : run_helper(hold_namespaces, &own, SHARED_NAMESPACES | CLONE_NEWUSER);
    for (int kind = 0; open_status < 0 && kind < KINDS; kind++)
        close_fd(&fds[kind]);
}

static int enter_and_call(void *argument)
{
    const struct helper *call = argument;
    for (int kind = 0; kind < KINDS; kind++)
        if (fds[kind] >= 0 && setns(fds[kind], 0) < 0)
            return -errno;
    return call->function(call->context);
}

int shared_namespaces_run(int (*function)(void *context), void *context)
{
    static atomic_flag was_asked = ATOMIC_FLAG_INIT;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!atomic_flag_test_and_set(&was_asked))
        return -EAGAIN;
    pthread_once(&once, open_namespaces);
    TRY(open_status);
    return run_helper(enter_and_call, &(struct helper){.function = function, .context = context},
                      0);
}
