/* Attaches the monitor's real seccomp programs to a child, and sees which calls it survives. */
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/kvm.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/jail/filter.h"

#define X32_CALL 0x40000000
/* No descriptor, address or process: a call that is let through fails, and does nothing. */
#define NOTHING (-4096L)

static bool survives(enum jail_thread kind, long call, long second, long third)
{
    volatile bool *returned =
        mmap(NULL, sizeof *returned, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(returned != MAP_FAILED);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        struct error error;
        if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
            jail_filter_thread(kind, &error) < 0)
            _exit(EXIT_FAILURE);
        long fourth = call == SYS_mmap ? MAP_PRIVATE | MAP_ANONYMOUS : NOTHING;
        syscall(call, NOTHING, second, third, fourth, NOTHING, NOTHING);
        *returned = true;
        /* A vCPU may not even exit, so every child ends the same way. */
        syscall(SYS_getppid);
        _exit(EXIT_FAILURE);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS);
    bool survived = *returned;
    munmap((void *)returned, sizeof *returned);
    return survived;
}

static void expect_fatal(long call, long second, long third)
{
    for (enum jail_thread kind = 0; kind < JAIL_THREAD_KINDS; kind++)
        if (survives(kind, call, second, third))
            fail_msg("thread kind %u survived call %ld", kind, call);
}

TEST(no_thread_reaches_anything_new)
{
    static const long calls[] = {
#ifdef SYS_open
        SYS_open,
        SYS_creat,
#endif
        SYS_openat,
        SYS_openat2,
        SYS_open_by_handle_at,
        SYS_memfd_create,
        SYS_socket,
        SYS_socketpair,
        SYS_connect,
        SYS_bind,
        SYS_listen,
        SYS_execve,
        SYS_execveat,
        SYS_clone,
        SYS_clone3,
        SYS_unshare,
        SYS_setns,
        SYS_mount,
        SYS_chroot,
        SYS_ptrace,
        SYS_kill,
        SYS_process_vm_writev,
        SYS_prctl,
        SYS_seccomp,
        SYS_prlimit64,
        SYS_rt_sigaction,
        SYS_bpf,
        SYS_userfaultfd,
        SYS_perf_event_open,
        SYS_keyctl,
        SYS_io_uring_setup,
        SYS_io_uring_register,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
        expect_fatal(calls[i], NOTHING, NOTHING);
}

/* Monitors share these two namespaces. The sockets that one is given belong to its owner's. */
TEST(no_thread_uses_the_network_or_ipc_namespace)
{
    static const long calls[] = {
        SYS_socket,          SYS_socketpair, SYS_bind,          SYS_connect,   SYS_setsockopt,
        SYS_shmget,          SYS_shmat,      SYS_shmctl,        SYS_shmdt,     SYS_semget,
        SYS_semop,           SYS_semtimedop, SYS_semctl,        SYS_msgget,    SYS_msgsnd,
        SYS_msgrcv,          SYS_msgctl,     SYS_mq_open,       SYS_mq_unlink, SYS_mq_timedsend,
        SYS_mq_timedreceive, SYS_mq_notify,  SYS_mq_getsetattr, SYS_fsopen,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
        expect_fatal(calls[i], NOTHING, NOTHING);
}

TEST(ioctls_go_by_number_and_thread)
{
    assert_true(survives(JAIL_THREAD_VCPU, SYS_ioctl, KVM_RUN, 0));
    assert_false(survives(JAIL_THREAD_MAIN, SYS_ioctl, KVM_RUN, 0));
    assert_true(survives(JAIL_THREAD_MAIN, SYS_ioctl, KVM_GET_MP_STATE, 0));
    assert_false(survives(JAIL_THREAD_VCPU, SYS_ioctl, KVM_GET_MP_STATE, 0));
    static const long requests[] = {
        TIOCSTI,          TIOCSTI | 1L << 32,         KVM_CREATE_VM,   KVM_CREATE_VCPU,
        KVM_SET_MP_STATE, KVM_SET_USER_MEMORY_REGION, KVM_SET_ONE_REG, KVM_SET_DEVICE_ATTR,
#ifdef __x86_64__
        KVM_SET_MSRS,     KVM_SET_NESTED_STATE,
#endif
    };
    for (size_t i = 0; i < ARRAY_LENGTH(requests); i++)
        expect_fatal(SYS_ioctl, requests[i], 0);
}

TEST(no_memory_becomes_executable)
{
    assert_true(survives(JAIL_THREAD_MAIN, SYS_mmap, 0, PROT_READ | PROT_WRITE));
    expect_fatal(SYS_mmap, 0, PROT_READ | PROT_EXEC);
    expect_fatal(SYS_mprotect, 0, PROT_READ | PROT_EXEC);
    expect_fatal(SYS_pkey_mprotect, 0, PROT_READ | PROT_EXEC);
}

TEST(calls_with_many_uses_keep_only_the_monitors)
{
    assert_true(survives(JAIL_THREAD_MAIN, SYS_madvise, 0, MADV_DONTNEED));
    expect_fatal(SYS_madvise, 0, MADV_MERGEABLE);
    expect_fatal(SYS_fcntl, F_SETOWN, 0);
    expect_fatal(SYS_futex, FUTEX_LOCK_PI_PRIVATE, 0);
    expect_fatal(SYS_tgkill, NOTHING, SIGKILL);
}

TEST(a_vcpu_cannot_take_descriptors_or_read_disks)
{
    static const long calls[] = {SYS_recvmsg, SYS_accept4, SYS_pread64, SYS_pwrite64};
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        assert_true(survives(JAIL_THREAD_MAIN, calls[i], NOTHING, NOTHING));
        assert_false(survives(JAIL_THREAD_VCPU, calls[i], NOTHING, NOTHING));
    }
}

TEST(another_abi_is_no_way_round)
{
    assert_true(survives(JAIL_THREAD_MAIN, SYS_write, NOTHING, 0));
    expect_fatal(SYS_write | X32_CALL, NOTHING, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_thread_reaches_anything_new),
        cmocka_unit_test(no_thread_uses_the_network_or_ipc_namespace),
        cmocka_unit_test(ioctls_go_by_number_and_thread),
        cmocka_unit_test(no_memory_becomes_executable),
        cmocka_unit_test(calls_with_many_uses_keep_only_the_monitors),
        cmocka_unit_test(a_vcpu_cannot_take_descriptors_or_read_disks),
        cmocka_unit_test(another_abi_is_no_way_round),
    };
    return cmocka_run_group_tests_name("seccomp filters", tests, NULL, NULL);
}
