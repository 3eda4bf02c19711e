#include "vmm/core/vcpu.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "vmm/base/units.h"
#include "vmm/devices/devices.h"
#include "vmm/jail/jail.h"

#define KICK_SIGNAL SIGUSR2
#define STACK_SIZE (256 * KIB)

static void serve_mmio(struct vcpu *vcpu)
{
    struct kvm_run *run = vcpu->run;
    /* An address below the first window wraps round to a slot that does not exist. */
    uint64_t offset = run->mmio.phys_addr - LAYOUT_VIRTIO;
    devices_mmio(vcpu->devices, offset / LAYOUT_VIRTIO_WINDOW, offset % LAYOUT_VIRTIO_WINDOW,
                 run->mmio.data, run->mmio.len, run->mmio.is_write);
}

/* Returns whether the guest can go on. */
static bool serve_exit(struct vcpu *vcpu)
{
    struct kvm_run *run = vcpu->run;
    switch (run->exit_reason) {
    case KVM_EXIT_MMIO:
        if (!arch_serve_exit(run, vcpu->devices))
            serve_mmio(vcpu);
        return true;
    case KVM_EXIT_SYSTEM_EVENT:
        if (run->system_event.type == KVM_SYSTEM_EVENT_SHUTDOWN)
            ending_declare(vcpu->ending, MONITOR_GUEST_HALTED, GUEST_HALTED_TEXT);
        else
            ending_declare(vcpu->ending, MONITOR_GUEST_RESET, GUEST_RESET_TEXT);
        return false;
    case KVM_EXIT_SHUTDOWN:
        ending_declare(vcpu->ending, MONITOR_GUEST_RESET, GUEST_RESET_TEXT);
        return false;
    case KVM_EXIT_INTERNAL_ERROR:
        ending_declare(vcpu->ending, MONITOR_GUEST_FAULT,
                       "the guest did what KVM cannot run (internal error %u)",
                       run->internal.suberror);
        return false;
    case KVM_EXIT_FAIL_ENTRY:
        ending_declare(vcpu->ending, MONITOR_HOST_FAILURE,
                       "KVM_RUN failed: the processor refused to enter the guest "
                       "(KVM_EXIT_FAIL_ENTRY, reason %#llx, on host CPU %u)",
                       run->fail_entry.hardware_entry_failure_reason, run->fail_entry.cpu);
        return false;
    default:
        if (arch_serve_exit(run, vcpu->devices))
            return true;
        ending_declare(vcpu->ending, MONITOR_GUEST_FAULT,
                       "the guest did what KVM cannot run (exit reason %u)", run->exit_reason);
        return false;
    }
}

/* KVM finishes a served exit on the next entry, before it looks at immediate_exit or at signals. So
 * EINTR is the one point at which a vCPU can pause. Returns whether the guest can go on. */
static bool run_until_interrupted(struct vcpu *vcpu)
{
    for (;;) {
        if (ioctl(vcpu->fd, KVM_RUN, 0) == 0) {
            if (!serve_exit(vcpu))
                return false;
        } else if (errno == EINTR || errno == EAGAIN) {
            return true;
        } else if (errno == EFAULT && ARCH_GUEST_CAN_CAUSE_EFAULT) {
            ending_declare(vcpu->ending, MONITOR_GUEST_FAULT,
                           "the guest used memory in a way that KVM cannot serve, or the host "
                           "could not read that memory (KVM_RUN gave EFAULT)");
            return false;
        } else {
            ending_declare(vcpu->ending, MONITOR_HOST_FAILURE, "KVM_RUN failed: %s",
                           strerror(errno));
            return false;
        }
    }
}

static void park_unless_running(struct vcpu *vcpu, bool alive)
{
    pthread_mutex_lock(&vcpu->lock);
    while (!vcpu->may_run || !alive) {
        vcpu->parked = true;
        pthread_cond_broadcast(&vcpu->changed);
        pthread_cond_wait(&vcpu->changed, &vcpu->lock);
    }
    vcpu->parked = false;
    pthread_mutex_unlock(&vcpu->lock);
}

static void *vcpu_thread(void *argument)
{
    struct vcpu *vcpu = argument;
    pthread_mutex_lock(&vcpu->lock);
    vcpu->thread_id = gettid();
    pthread_mutex_unlock(&vcpu->lock);

    struct error error;
    bool alive = jail_filter_thread(JAIL_THREAD_VCPU, &error) >= 0;
    if (!alive)
        ending_declare(vcpu->ending, MONITOR_HOST_FAILURE, "%s", error.text);
    for (;;) {
        park_unless_running(vcpu, alive);
        alive = run_until_interrupted(vcpu);
    }
    return NULL;
}

static void kicked(int signal)
{
    (void)signal;
}

static int start_thread(struct vcpu *vcpu, struct error *error)
{
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, KICK_SIGNAL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_t thread;
    errno = pthread_attr_setsigmask_np(&attributes, &blocked);
    if (errno == 0)
        errno = pthread_create(&thread, &attributes, vcpu_thread, vcpu);
    int status = errno ? fail_errno(error, "cannot start a vCPU's thread") : 0;
    pthread_attr_destroy(&attributes);
    return status;
}

int vcpus_start(struct vcpus *vcpus, const struct vm *vm, struct devices *devices,
                struct ending *ending, struct error *error)
{
    sigaction(KICK_SIGNAL, &(struct sigaction){.sa_handler = kicked, .sa_flags = SA_RESTART}, NULL);
    int run_size = KVM_CALL(vm->kvm_fd, KVM_GET_VCPU_MMAP_SIZE, 0, error);
    TRY(run_size);
    for (vcpus->count = 0; vcpus->count < vm->cpus; vcpus->count++) {
        int fd = vm->vcpu_fds[vcpus->count];
        void *run = mmap(NULL, (size_t)run_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (run == MAP_FAILED)
            return fail_errno(error, "cannot map a vCPU");
        struct vcpu *vcpu = &vcpus->each[vcpus->count];
        *vcpu = (struct vcpu){.fd = fd,
                              .run = run,
                              .devices = devices,
                              .ending = ending,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
        TRY(start_thread(vcpu, error));
    }
    return 0;
}

static void ask_to_pause(struct vcpu *vcpu)
{
    pthread_mutex_lock(&vcpu->lock);
    if (vcpu->may_run) {
        vcpu->may_run = false;
        /* The signal ends a KVM_RUN that has begun, and the flag one that has not. */
        __atomic_store_n(&vcpu->run->immediate_exit, 1, __ATOMIC_SEQ_CST);
        tgkill(getpid(), vcpu->thread_id, KICK_SIGNAL);
    }
    pthread_mutex_unlock(&vcpu->lock);
}

static void await_pause(struct vcpu *vcpu)
{
    pthread_mutex_lock(&vcpu->lock);
    while (!vcpu->parked)
        pthread_cond_wait(&vcpu->changed, &vcpu->lock);
    pthread_mutex_unlock(&vcpu->lock);
}

static void resume(struct vcpu *vcpu)
{
    pthread_mutex_lock(&vcpu->lock);
    vcpu->may_run = true;
    __atomic_store_n(&vcpu->run->immediate_exit, 0, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&vcpu->lock);
    pthread_cond_broadcast(&vcpu->changed);
}

void vcpus_pause(struct vcpus *vcpus)
{
    for (unsigned i = 0; i < vcpus->count; i++)
        ask_to_pause(&vcpus->each[i]);
    for (unsigned i = 0; i < vcpus->count; i++)
        await_pause(&vcpus->each[i]);
}

void vcpus_resume(struct vcpus *vcpus)
{
    for (unsigned i = 0; i < vcpus->count; i++)
        resume(&vcpus->each[i]);
}

bool vcpus_are_stopped(struct vcpus *vcpus)
{
    /* One that lives settles it, and that is nearly always the first: leave the others alone. */
    struct vcpu *first = &vcpus->each[0];
    ask_to_pause(first);
    await_pause(first);
    bool stopped = arch_vcpu_is_stopped(first->fd);
    if (!stopped) {
        resume(first);
        return false;
    }
    /* They can wake each other, so only a look at all of them at once counts. */
    vcpus_pause(vcpus);
    for (unsigned i = 0; i < vcpus->count && stopped; i++)
        stopped = arch_vcpu_is_stopped(vcpus->each[i].fd);
    vcpus_resume(vcpus);
    return stopped;
}
