#include "mayfly/fronts/image/build_limits.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "mayfly/warden/ids.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define BUILD_PIDS 1024

/* The limit is the new namespace's own. It keeps scripts from the kernel's code that only the root
 * of a further namespace can reach. */
static _Noreturn void hold_user_namespace(int socket)
{
    char byte = 0;
    if (unshare(CLONE_NEWUSER) == 0 &&
        write_small_file(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0") == 0 &&
        write_all(socket, &byte, 1) == 0)
        read_exactly(socket, &byte, 1);
    _exit(0);
}

/* -1 if there can be none. The build's own sandbox then says what the host forbids. */
static int open_user_namespace(void)
{
    int ends[2];
    if (!ids_are_plenty() || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    pid_t holder = fork();
    if (holder == 0) {
        close(ends[0]);
        hold_user_namespace(ends[1]);
    }
    close(ends[1]);
    char byte, path[64];
    struct error unused;
    snprintf(path, sizeof path, "/proc/%d/ns/user", holder);
    int fd = read_exactly(ends[0], &byte, 1) == 0 && ids_map(holder, false, &unused) == 1
                 ? open(path, O_RDONLY)
                 : -1;
    close(ends[0]);
    if (holder > 0)
        waitpid(holder, NULL, 0);
    return fd;
}

int build_limits_open(struct build_limits *limits, uint64_t memory_bytes, struct error *error)
{
    struct error why_not;
    warden_cgroup_collect_garbage();
    warden_cgroup_plan(&limits->cgroup, &why_not);
    limits->user_namespace = open_user_namespace();
    limits->root_id = ids_first_private() ?: geteuid();
    const struct warden_config config = {.limits = {.memory_bytes = memory_bytes,
                                                    .cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
                                                    .pids = BUILD_PIDS}};
    return warden_cgroup_build(&limits->cgroup, &config, geteuid(), error);
}

void build_limits_close(struct build_limits *limits)
{
    warden_cgroup_remove(&limits->cgroup);
    close_fd(&limits->user_namespace);
}
