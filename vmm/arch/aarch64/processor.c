/* The vCPUs, and the exits that only arm64 has. */
#include <sys/ioctl.h>

#include "vmm/arch/aarch64/gic.h"
#include "vmm/arch/vm.h"
#include "vmm/devices/devices.h"

int arch_prepare_vm(struct vm *vm, struct error *error)
{
    /* Else a device access that KVM cannot decode would fail KVM_RUN, as a fault of the host's. */
    struct kvm_enable_cap exit_if_undecoded = {.cap = KVM_CAP_ARM_NISV_TO_USER};
    return KVM_CALL(vm->fd, KVM_ENABLE_CAP, &exit_if_undecoded, error);
}

/* A host that cannot tell it refuses, and its guests then count that time as their own. */
static void offer_steal_time(int vcpu_fd, unsigned cpu)
{
    uint64_t address = LAYOUT_STEAL_TIME + (uint64_t)cpu * LAYOUT_STEAL_TIME_SIZE;
    struct kvm_device_attr place = {.group = KVM_ARM_VCPU_PVTIME_CTRL,
                                    .attr = KVM_ARM_VCPU_PVTIME_IPA,
                                    .addr = (uintptr_t)&address};
    ioctl(vcpu_fd, KVM_SET_DEVICE_ATTR, &place);
}

/* KVM hides each feature that is not asked for: the PMU, EL2, SVE and pointer authentication. */
int arch_finish_vm(struct vm *vm, struct error *error)
{
    struct kvm_vcpu_init init;
    TRY(KVM_CALL(vm->fd, KVM_ARM_PREFERRED_TARGET, &init, error));
    for (unsigned i = 0; i < vm->cpus; i++) {
        init.features[0] = 1u << KVM_ARM_VCPU_PSCI_0_2 | (i > 0) << KVM_ARM_VCPU_POWER_OFF;
        TRY(KVM_CALL(vm->vcpu_fds[i], KVM_ARM_VCPU_INIT, &init, error));
        offer_steal_time(vm->vcpu_fds[i], i);
    }
    return gic_create(vm, error);
}

bool arch_serve_exit(struct kvm_run *run, struct devices *devices)
{
    uint64_t offset = run->mmio.phys_addr - LAYOUT_SERIAL;
    if (run->exit_reason != KVM_EXIT_MMIO || offset >= DEVICES_SERIAL_PORTS || run->mmio.len != 1)
        return false;
    devices_serial_io(devices, (unsigned)offset, run->mmio.data, run->mmio.is_write);
    return true;
}

bool arch_vcpu_is_stopped(int vcpu_fd)
{
    struct kvm_mp_state state;
    return ioctl(vcpu_fd, KVM_GET_MP_STATE, &state) == 0 && state.mp_state == KVM_MP_STATE_STOPPED;
}
