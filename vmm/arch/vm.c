#include "vmm/arch/vm.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "vmm/devices/devices.h"

int kvm_call(int fd, unsigned long request, const char *name, uintptr_t argument,
             struct error *error)
{
    int result;
    do
        result = ioctl(fd, request, argument);
    while (result < 0 && errno == EINTR);
    return result < 0 ? fail_errno(error, "%s failed", name) : result;
}

static int add_memory(struct vm *vm, const struct memory *memory, struct error *error)
{
    for (uint32_t i = 0; i < memory->region_count; i++) {
        struct kvm_userspace_memory_region slot = {
            .slot = i,
            .guest_phys_addr = memory->regions[i].guest_address,
            .memory_size = memory->regions[i].size,
            .userspace_addr = (uintptr_t)memory->regions[i].host,
        };
        TRY(KVM_CALL(vm->fd, KVM_SET_USER_MEMORY_REGION, &slot, error));
    }
    return 0;
}

int vm_create(struct vm *vm, int kvm_fd, const struct memory *memory, unsigned cpus,
              struct error *error)
{
    vm->kvm_fd = kvm_fd;
    vm->cpus = cpus;
    vm->fd = KVM_CALL(kvm_fd, KVM_CREATE_VM, 0, error);
    TRY(vm->fd);
    /* Memory goes first. Adding it waits for an SRCU grace period, which is short only while none
     * is under way, and on newer hosts adding a device starts a slow one. */
    TRY(add_memory(vm, memory, error));
    TRY(arch_prepare_vm(vm, error));
    for (unsigned i = 0; i < cpus; i++) {
        vm->vcpu_fds[i] = KVM_CALL(vm->fd, KVM_CREATE_VCPU, i, error);
        TRY(vm->vcpu_fds[i]);
    }
    return arch_finish_vm(vm, error);
}

static int wire_interrupt(struct vm *vm, int fd, uint32_t line, struct error *error)
{
    struct kvm_irqfd irqfd = {.fd = (uint32_t)fd, .gsi = line};
    return KVM_CALL(vm->fd, KVM_IRQFD, &irqfd, error);
}

int vm_wire_devices(struct vm *vm, const struct devices *devices, struct error *error)
{
    for (uint32_t slot = 0; slot < devices_slot_count(devices); slot++) {
        struct kvm_ioeventfd notify = {
            .addr = LAYOUT_VIRTIO + (uint64_t)slot * LAYOUT_VIRTIO_WINDOW + DEVICES_NOTIFY_OFFSET,
            .len = 4,
            .fd = devices_notify_fd(devices, slot),
        };
        TRY(KVM_CALL(vm->fd, KVM_IOEVENTFD, &notify, error));
        TRY(wire_interrupt(vm, devices_interrupt_fd(devices, slot), LAYOUT_VIRTIO_IRQ + slot,
                           error));
    }
    return wire_interrupt(vm, devices_serial_interrupt_fd(devices), LAYOUT_SERIAL_IRQ, error);
}
