#include "mayfly/network/proxy/confine.h"

#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "mayfly/network/proxy/dialer.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"
#include "vmm/jail/isolation.h"

#define SOCKET_TYPE_MASK 0xf

/* clang-format off */
static const char *const allowed[] = {
    "read", "write", "writev", "close", "poll", "ppoll", "restart_syscall", "exit", "exit_group",
    "connect", "accept4", "shutdown", "getsockopt", "setsockopt",
    "sendto", "sendmsg", "sendmmsg", "recvfrom", "recvmsg",
    "brk", "munmap", "mremap", "madvise", "futex", "clock_gettime", "gettimeofday", "getrandom",
    "getpid", "time",
    /* A thread that is still starting. */
    "rseq", "set_robust_list", "rt_sigprocmask",
};
/* clang-format on */

static int set_limits(void)
{
    static const struct {
        int resource;
        rlim_t max;
    } limits[] = {
        {RLIMIT_AS, 2 * TUNNEL_IDS * TUNNEL_WINDOW + 2 * MIB * MAX_INTERCEPTORS + 64 * MIB},
        /* poll takes no more entries than this either. */
        {RLIMIT_NOFILE, TUNNEL_IDS + 2 * MAX_INTERCEPTORS + 64},
        {RLIMIT_CORE, 0},
        {RLIMIT_FSIZE, 0},
        {RLIMIT_MEMLOCK, 0},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(limits); i++) {
        struct rlimit limit;
        if (getrlimit(limits[i].resource, &limit) < 0)
            return -errno;
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, limits[i].max);
        if (setrlimit(limits[i].resource, &limit) < 0)
            return -errno;
    }
    return 0;
}

int confine_process(struct error *error)
{
    /* Anyone but root needs this for an empty root, and goes without where the host forbids it. */
    if (geteuid() != 0 && getuid() != 0)
        unshare(CLONE_NEWUSER);
    struct isolation_steps isolation;
    isolation_enter(&isolation, true);
    for (enum isolation_step step = 0; step < ISOLATE_STEP_COUNT; step++) {
        int status = isolation.status[step];
        if (status < 0 && !isolation_may_skip(step, status))
            return fail(error, -status, "cannot confine itself (%s): %s", isolation_step_name(step),
                        strerror(-status));
    }
    if (set_limits() < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot set its limits");
    return 0;
}

static int allow_sockets(scmp_filter_ctx filter, unsigned family)
{
    static const unsigned types[] = {SOCK_STREAM, SOCK_DGRAM};
    for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
        TRY(seccomp_rule_add(
            filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, SCMP_A0(SCMP_CMP_EQ, family),
            SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, types[i]), SCMP_A2(SCMP_CMP_EQ, 0)));
    return 0;
}

static int add_rules(scmp_filter_ctx filter)
{
    for (size_t i = 0; i < ARRAY_LENGTH(allowed); i++)
        TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(allowed[i]), 0));
    TRY(allow_sockets(filter, AF_INET));
    TRY(allow_sockets(filter, AF_INET6));
    /* Unlike a pair of datagram sockets, these can never be connected to anything else. */
    TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 2,
                         SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
                         SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, SOCK_STREAM)));
    TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
                         SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0)));
    TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
                         SCMP_A1(SCMP_CMP_EQ, FIONREAD)));
    TRY(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
    return seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
}

int confine_calls(struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    int status = filter ? add_rules(filter) ?: seccomp_load(filter) : -ENOMEM;
    seccomp_release(filter);
    return status < 0
               ? fail(error, -status, "cannot load its seccomp filter: %s", strerror(-status))
               : 0;
}
