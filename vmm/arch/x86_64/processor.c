#include "vmm/arch/x86_64/processor.h"

#include <sys/ioctl.h>

#include "vmm/arch/arch.h"
#include "vmm/arch/vm.h"
#include "vmm/devices/devices.h"

#define RFLAGS_INTERRUPTS (1u << 9)

int arch_prepare_vm(struct vm *vm, struct error *error)
{
    TRY(cpuid_from_host(&vm->processor.cpuid, vm->kvm_fd, error));
    /* On AMD, four counters answer whatever CPUID says. Linux before 5.18 cannot turn them off. */
    struct kvm_enable_cap no_counters = {.cap = KVM_CAP_PMU_CAPABILITY,
                                         .args = {KVM_PMU_CAP_DISABLE}};
    ioctl(vm->fd, KVM_ENABLE_CAP, &no_counters);
    TRY(KVM_CALL(vm->fd, KVM_SET_TSS_ADDR, LAYOUT_TSS, error));
    return KVM_CALL(vm->fd, KVM_CREATE_IRQCHIP, 0, error);
}

/* The vCPUs get their CPUID later, since a snapshot brings its own. */
int arch_finish_vm(struct vm *vm, struct error *error)
{
    (void)vm, (void)error;
    return 0;
}

int processor_apply(const struct vm *vm, struct error *error)
{
    for (unsigned i = 0; i < vm->cpus; i++) {
        struct cpuid cpuid = vm->processor.cpuid;
        cpuid_set_topology(&cpuid, i, vm->cpus);
        TRY(KVM_CALL(vm->vcpu_fds[i], KVM_SET_CPUID2, &cpuid, error));
        /* Else a guest could use the paravirtual features that it was not offered. */
        struct kvm_enable_cap enforce = {.cap = KVM_CAP_ENFORCE_PV_FEATURE_CPUID, .args = {1}};
        TRY(KVM_CALL(vm->vcpu_fds[i], KVM_ENABLE_CAP, &enforce, error));
    }
    return 0;
}

bool arch_serve_exit(struct kvm_run *run, struct devices *devices)
{
    if (run->exit_reason != KVM_EXIT_IO)
        return false;
    uint8_t *data = (uint8_t *)run + run->io.data_offset;
    bool is_write = run->io.direction == KVM_EXIT_IO_OUT;
    unsigned offset = run->io.port - (unsigned)LAYOUT_SERIAL_PORT;
    bool is_serial = offset < DEVICES_SERIAL_PORTS && run->io.size == 1;
    for (size_t i = 0; i < (size_t)run->io.count * run->io.size; i++) {
        if (is_serial)
            devices_serial_io(devices, offset, &data[i], is_write);
        else if (!is_write)
            data[i] = 0xff;
    }
    return true;
}

bool arch_vcpu_is_stopped(int vcpu_fd)
{
    struct kvm_mp_state state;
    if (ioctl(vcpu_fd, KVM_GET_MP_STATE, &state) < 0)
        return false;
    if (state.mp_state == KVM_MP_STATE_UNINITIALIZED ||
        state.mp_state == KVM_MP_STATE_INIT_RECEIVED)
        return true;
    struct kvm_regs regs;
    struct kvm_vcpu_events events;
    return state.mp_state == KVM_MP_STATE_HALTED && ioctl(vcpu_fd, KVM_GET_REGS, &regs) == 0 &&
           !(regs.rflags & RFLAGS_INTERRUPTS) &&
           ioctl(vcpu_fd, KVM_GET_VCPU_EVENTS, &events) == 0 &&
           (!events.nmi.pending || events.nmi.masked);
}
