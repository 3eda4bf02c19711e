#include "vmm/jail/allowlist.h"

#include <linux/futex.h>
#include <linux/kvm.h>
#include <sys/mman.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"
#include "vmm/jail/filter.h"

#define MAIN (1u << JAIL_THREAD_MAIN)
#define VCPU (1u << JAIL_THREAD_VCPU)
#define BOTH (MAIN | VCPU)

/* Allows `threads` a call whose arguments pass all the tests. */
struct seccomp_rule {
    unsigned threads;
    int call;
    struct scmp_arg_cmp tests[2];
};

/* clang-format off */
#define ALLOW(who, name, ...) {.threads = who, .call = SCMP_SYS(name), .tests = {__VA_ARGS__}}
#define BITS(argument, mask, value) {argument, SCMP_CMP_MASKED_EQ, (uint32_t)(mask), value}
/* clang-format on */
/* The kernel reads only the low half of these arguments, and callers leave anything in the rest. */
#define IS(argument, value) BITS(argument, UINT32_MAX, value)

static const struct seccomp_rule rules[] = {
    /* Running the guest, and pausing it with a signal. */
    ALLOW(VCPU, ioctl, IS(1, KVM_RUN)),
    ALLOW(MAIN, getpid),
    ALLOW(MAIN, tgkill, IS(0, JAIL_OWN_PID)),
    ALLOW(BOTH, rt_sigreturn),
    ALLOW(BOTH, restart_syscall), /* the kernel's own, after SIGSTOP */
    ALLOW(MAIN, exit_group),

    /* Locks and condition variables. */
    ALLOW(BOTH, futex, BITS(1, FUTEX_CMD_MASK, FUTEX_WAIT)),
    ALLOW(BOTH, futex, BITS(1, FUTEX_CMD_MASK, FUTEX_WAIT_BITSET)),
    ALLOW(BOTH, futex, BITS(1, FUTEX_CMD_MASK, FUTEX_WAKE)),

    /* The event loop, besides the architecture's ways to wait. Eventfds and the console. */
    ALLOW(MAIN, epoll_ctl),
    ALLOW(MAIN, read),
    ALLOW(BOTH, write),
    ALLOW(MAIN, close),
    ALLOW(MAIN, clock_gettime), /* on a host whose clock the vDSO cannot read */

    /* The control socket and the guest's streams. */
    ALLOW(MAIN, accept4),
    ALLOW(MAIN, recvmsg),
    ALLOW(MAIN, recvfrom),
    ALLOW(MAIN, sendmsg),
    ALLOW(MAIN, sendto),
    ALLOW(MAIN, shutdown),

    /* Disks. A vCPU that resets one waits for its requests. */
    ALLOW(BOTH, io_uring_enter),
    ALLOW(MAIN, preadv),
    ALLOW(MAIN, preadv2),
    ALLOW(MAIN, pwritev2),
    ALLOW(MAIN, fdatasync),

    /* Snapshots, besides the architecture's ioctls. */
    ALLOW(MAIN, pread64),
    ALLOW(MAIN, pwrite64),
    ALLOW(MAIN, lseek),
    ALLOW(MAIN, ftruncate),
    ALLOW(MAIN, mincore),
    ALLOW(MAIN, sysinfo),

    /* malloc, and pages that the guest gives back. No memory ever becomes executable. */
    ALLOW(MAIN, brk),
    ALLOW(MAIN, mmap, IS(2, PROT_READ | PROT_WRITE), IS(3, MAP_PRIVATE | MAP_ANONYMOUS)),
    ALLOW(MAIN, mremap),
    ALLOW(MAIN, munmap),
    ALLOW(MAIN, madvise, IS(2, MADV_DONTNEED)),
};

static int rule_add(scmp_filter_ctx filter, const struct seccomp_rule *rule)
{
    unsigned count = 0;
    while (count < ARRAY_LENGTH(rule->tests) && rule->tests[count].op != 0)
        count++;
    return seccomp_rule_add_exact_array(filter, SCMP_ACT_ALLOW, rule->call, count, rule->tests);
}

int allowlist_add(scmp_filter_ctx filter, enum jail_thread kind)
{
    for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
        if (rules[i].threads & (1u << kind))
            TRY(rule_add(filter, &rules[i]));

    static const char *const waits[] = {ARCH_WAITING_CALLS};
    for (size_t i = 0; kind == JAIL_THREAD_MAIN && i < ARRAY_LENGTH(waits); i++)
        TRY(rule_add(filter,
                     &(struct seccomp_rule){.call = seccomp_syscall_resolve_name(waits[i])}));

    static const uint32_t requests[] = {ARCH_SNAPSHOT_IOCTLS};
    for (size_t i = 0; kind == JAIL_THREAD_MAIN && i < ARRAY_LENGTH(requests); i++)
        TRY(rule_add(filter, &(struct seccomp_rule)ALLOW(MAIN, ioctl, IS(1, requests[i]))));
    return 0;
}
